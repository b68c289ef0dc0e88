import numpy as np
from numpy.typing import NDArray

class Splitter:
    def __init__(
        self,
        states: NDArray[np.int64],
        events: NDArray[np.int64],
        messages: NDArray[np.int64],
        wanted_types: NDArray[np.int64],
    ) -> None: ...
    @property
    def state_count(self) -> int: ...
    @property
    def event_count(self) -> int: ...
    @property
    def message_count(self) -> int: ...
    @property
    def other_lines(self) -> list[bytes]: ...
    def split(self, text: bytes) -> int: ...

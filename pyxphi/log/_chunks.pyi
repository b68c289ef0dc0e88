import numpy as np
from numpy.typing import NDArray

def copy_rows(
    planes: bytes | bytearray, row_bytes: int, first: int, rows: NDArray[np.uint8]
) -> None: ...

"""How a result shows itself in a notebook."""

from abc import ABC, abstractmethod

import rich.text

from pyxphi.report.blocks import Document
from pyxphi.report.renderers import page, terminal


class Displayed(ABC):
    """A result that IPython and Jupyter show as its document."""

    @abstractmethod
    def _document(self) -> Document: ...

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        document = self._document()
        return {"text/plain": plain_text(document), "text/html": page.fragment_of(document)}


def plain_text(document: Document) -> str:
    """Returns the terminal's text without its styles, which a notebook's kernel turns on."""
    return rich.text.Text.from_ansi(terminal.text_of(document)).plain.rstrip()

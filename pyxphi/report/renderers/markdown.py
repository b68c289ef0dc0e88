"""Writes a document of texts and tables as Markdown, such as for a pull request."""

from collections.abc import Iterator

from pyxphi.report.blocks import Block, Document, Text
from pyxphi.report.escaping import markdown_text
from pyxphi.report.tables import Table


def markdown_of(document: Document) -> str:
    paragraphs = [f"### {markdown_text(document.title)}", markdown_text(document.subtitle)]
    paragraphs += [f"> {markdown_text(caveat)}" for caveat in document.caveats]
    for chapter in document.chapters:
        paragraphs += [f"#### {markdown_text(chapter.title)}"] * bool(chapter.title)
        paragraphs += [paragraph for block in chapter.blocks for paragraph in _written(block)]
    return "\n\n".join(paragraphs) + "\n"


def _written(block: Block) -> Iterator[str]:
    match block:
        case Text(text, "strong"):
            yield f"**{markdown_text(text)}**"
        case Text(text):
            yield markdown_text(text)
        case Table():
            headings, cells, notes = block.layout()
            rows = [
                [*map(markdown_text, headings)],
                ["---:" if column.show else "---" for column in block.columns],
                *([markdown_text(cell.text) for cell in row] for row in cells),
            ]
            yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
            yield from map(markdown_text, notes)
        case _:
            raise NotImplementedError(f"a {type(block).__name__} has no Markdown")

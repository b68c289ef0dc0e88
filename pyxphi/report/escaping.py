"""Users' text, made safe for where it is shown."""

import re

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    is_formula = text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if is_formula else text


def terminal_text(text: str) -> str:
    """Spells out control characters, which could move the cursor or forge lines.

    Hand the result to rich as a `Text`, so that it is not read as markup.
    """
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def markdown_text(text: str) -> str:
    """Escapes markup. An empty comment keeps a forge from linking `@name` or `#12`."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", terminal_text(text))
    return re.sub(r"[@#]", r"\g<0><!---->", escaped)

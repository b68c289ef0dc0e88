"""The sampling profiler's part of the log."""

from pyxphi.log.schema import Column, Table

GROUP = "samples"
SYMBOL_NOTES = "samples/symbols"  # {library, places: [[offset, function, file, line], ...]}
SOURCE_NOTES = "samples/sources"  # {file, lines: [[number, text], ...]}

HIT_IN_KERNEL = 1
HIT_MPI_SHIFT = 16  # from this bit on, `flags` holds the open MPI call's function plus 1

HITS = Table(
    "samples/hits",
    (
        Column("time_ns", "i8", "ns"),
        Column("weight", "i8", "ns or events"),
        Column("offset", "u8", "B"),
        Column("library", "u4"),
        Column("stack", "u4"),
        Column("tid", "u4"),
        Column("flags", "u4"),
    ),
    "One row per sample: the instruction, as an offset in a library's file, and its callers",
)
STACKS = Table(
    "samples/stacks",
    (
        Column("stack", "u4"),
        Column("parent", "u4"),
        Column("file", "u4"),
        Column("function", "u4"),
        Column("line", "u4"),
    ),
    "A Python stack is its `parent` and one more frame; stack 0 is empty",
)
CALLERS = Table(
    "samples/callers",
    (
        Column("offset", "u8", "B"),
        Column("library", "u4"),
        Column("stack", "u4"),
        Column("parent", "u4"),
    ),
    "A stack that ends in native code is its `parent` and one more calling instruction",
)
TEXTS = Table(
    "samples/texts",
    (Column("byte", "u1"),),
    "UTF-8 texts that end in NUL; `library`, `file` and `function` are offsets into them",
)


def decode_text(raw: bytes) -> str:
    """For showing. A file name need not be UTF-8."""
    return raw.decode(errors="backslashreplace")


def is_interpreter(library: str, executable: str) -> bool:
    """Time in CPython itself and in its standard modules belongs to the Python line."""
    name = library.rpartition("/")[2]
    return library == executable or name.startswith("libpython") or "/lib-dynload/" in library

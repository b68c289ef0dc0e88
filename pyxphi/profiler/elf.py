"""Names the function at a place in a 64-bit ELF file.

A symbol counts only within its own size. In a stripped library the nearest exported name is
usually another function, and would be a wrong answer that looks right.
"""

import bisect
import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER = struct.Struct("<32xQQ6xHHHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ")
_SECTION = struct.Struct("<4xI16xQQI")
_SYMBOL = struct.Struct("<IBxHQQ")
_LOADED_SEGMENT, _INTERPRETER_SEGMENT = 1, 3
_SYMBOL_SECTIONS = (2, 11)  # .symtab and .dynsym
_FUNCTION = 2


class Place(NamedTuple):
    address: int  # as the file's symbols and debug information give it
    function: str | None


def locate(path: bytes | str, offsets: list[int]) -> dict[int, Place]:
    """Offsets that cannot be placed are left out, as are all those of an unreadable file."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            return locate_in(image, offsets)
    except (OSError, ValueError):
        return {}


def locate_in(image: bytes | mmap.mmap, offsets: list[int]) -> dict[int, Place]:
    if image[: len(_MAGIC)] != _MAGIC:
        return {}
    try:
        addresses = _addresses(image, offsets)
        functions = sorted(_functions(image))
    except (IndexError, OverflowError, struct.error):
        return {}
    starts = [start for start, _, _ in functions]
    places = {}
    for offset, address in addresses.items():
        name = None
        if index := bisect.bisect_right(starts, address):
            _, end, name_at = functions[index - 1]
            if address < end and name_at < len(image):
                name = image[name_at : image.find(b"\0", name_at)].decode(errors="replace")
        places[offset] = Place(address, name)
    return places


def is_static(path: str) -> bool:
    """Returns whether a file is an executable that the kernel starts without the dynamic loader."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            return image[: len(_MAGIC)] == _MAGIC and all(
                kind != _INTERPRETER_SEGMENT for kind, *_ in _segments(image)
            )
    except (OSError, OverflowError, ValueError, struct.error):
        return False


def _segments(image: bytes | mmap.mmap) -> list[tuple[int, ...]]:
    table_at, _, entry_bytes, count, _, _ = _HEADER.unpack_from(image)
    return [_SEGMENT.unpack_from(image, table_at + i * entry_bytes) for i in range(count)]


def _addresses(image: bytes | mmap.mmap, offsets: list[int]) -> dict[int, int]:
    return {
        offset: offset - start + address
        for kind, start, address, size in _segments(image)
        if kind == _LOADED_SEGMENT
        for offset in offsets
        if start <= offset < start + size
    }


def _functions(image: bytes | mmap.mmap) -> Iterator[tuple[int, int, int]]:
    """Start, end, and where the name is."""
    _, table_at, _, _, entry_bytes, count = _HEADER.unpack_from(image)
    sections = [_SECTION.unpack_from(image, table_at + i * entry_bytes) for i in range(count)]
    for kind, start, size, names_section in sections:
        if kind in _SYMBOL_SECTIONS:
            names_at = sections[names_section][1]
            for name, info, section, address, length in _SYMBOL.iter_unpack(
                image[start : start + size]
            ):
                if info & 15 == _FUNCTION and section and length:
                    yield address, address + length, names_at + name

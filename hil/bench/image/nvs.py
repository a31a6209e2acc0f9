"""Changing strings in an NVS partition, and keeping all else. Espressif's generator only makes new ones."""

import struct
import zlib
from collections.abc import Iterator, Mapping

from hil.bench.image.partitions import SECTOR

_ENTRY, _ENTRIES, _FIRST_ENTRY = 32, 126, 64
_ACTIVE, _FULL, _FREEING = 0xFFFFFFFE, 0xFFFFFFFC, 0xFFFFFFF8
_VERSION = 0xFE
_WRITTEN = 0b10
_U8, _STRING, _NO_CHUNK = 0x01, 0x21, 0xFF
_NAMESPACES = 0  # the namespace whose entries number the others
_BLANK = b"\xff"

Key = tuple[int, bytes, int]  # the namespace's number, the name, and which chunk of a blob


class NvsFull(Exception):
    """The items leave no page free, and the firmware needs one."""


def read_strings(partition: bytes, namespace: str) -> dict[str, str]:
    items = _items(partition)
    number = _number_of(items, namespace)
    return {
        name.decode(errors="replace"): item[_ENTRY:].partition(b"\0")[0].decode(errors="replace")
        for (owner, name, _), item in items.items()
        if owner == number and item[1] == _STRING
    }


def with_strings(partition: bytes, namespace: str, strings: Mapping[str, str | None]) -> bytes:
    """None removes a key. Whatever the firmware could not read is left out."""
    items = _items(partition)
    if (number := _number_of(items, namespace)) is None:
        number = 1 + max((item[24] for key, item in items.items() if key[0] == _NAMESPACES), default=0)
        _put(items, _NAMESPACES, namespace, _U8, bytes([number]))
    for name, text in strings.items():
        items = {key: item for key, item in items.items() if key[:2] != (number, name.encode())}
        if text is not None:
            data = text.encode(errors="surrogateescape") + b"\0"
            _put(items, number, name, _STRING, struct.pack("<HHI", len(data), 0xFFFF, _crc(data)), data)
    pages = [b""]
    for item in items.values():
        if len(pages[-1]) + len(item) > _ENTRIES * _ENTRY:
            pages.append(b"")
        pages[-1] += item
    if len(pages) >= len(partition) // SECTOR:
        raise NvsFull
    packed = (_page(place, each, is_last=place == len(pages) - 1) for place, each in enumerate(pages))
    return b"".join(packed).ljust(len(partition), _BLANK)


def _items(partition: bytes) -> dict[Key, bytes]:
    """Each with the entries that hold its data. Of two with one key, the later counts."""
    pages = (partition[start : start + SECTOR] for start in range(0, len(partition), SECTOR))
    in_use = [
        page
        for page in pages
        if _word(page, 0) in (_ACTIVE, _FULL, _FREEING) and _word(page, 28) == _crc(page[4:28])
    ]
    in_use.sort(key=lambda page: _word(page, 4))
    return {_key(item): item for page in in_use for item in _items_on(page)}


def _items_on(page: bytes) -> Iterator[bytes]:
    states, place = int.from_bytes(page[32:_FIRST_ENTRY], "little"), 0
    while place < _ENTRIES:
        rest = page[_FIRST_ENTRY + place * _ENTRY :]
        is_item = states >> 2 * place & 3 == _WRITTEN and _word(rest, 4) == _crc(rest[:4] + rest[8:_ENTRY])
        span = rest[2] if is_item and 0 < rest[2] <= _ENTRIES - place else 0
        if span:
            yield rest[: span * _ENTRY]
        place += span or 1


def _put(items: dict[Key, bytes], owner: int, name: str, kind: int, value: bytes, data: bytes = b"") -> None:
    data += _BLANK * (-len(data) % _ENTRY)
    head = bytes([owner, kind, 1 + len(data) // _ENTRY, _NO_CHUNK])
    tail = name.encode().ljust(16, b"\0") + value.ljust(8, _BLANK)
    item = head + struct.pack("<I", _crc(head + tail)) + tail + data
    items[_key(item)] = item


def _page(sequence: int, entries: bytes, *, is_last: bool) -> bytes:
    header = struct.pack("<IB", sequence, _VERSION).ljust(24, _BLANK)
    states = 2**256 - 1 - sum(1 << 2 * place for place in range(len(entries) // _ENTRY))
    head = struct.pack("<I24sI", _ACTIVE if is_last else _FULL, header, _crc(header))
    return (head + states.to_bytes(32, "little") + entries).ljust(SECTOR, _BLANK)


def _number_of(items: Mapping[Key, bytes], namespace: str) -> int | None:
    item = items.get((_NAMESPACES, namespace.encode(), _NO_CHUNK))
    return item[24] if item else None


def _key(item: bytes) -> Key:
    return item[0], item[8:24].partition(b"\0")[0], item[3]


def _word(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _crc(data: bytes) -> int:
    return zlib.crc32(data, 0xFFFFFFFF)

"""ESP-IDF's partition table, which every build system for these chips uses."""

import struct
import zlib
from dataclasses import dataclass

SECTOR = 0x1000
USUAL_OFFSET = 0x8000
_ENTRY = struct.Struct("<2sBBII16s4x")
_MAX_TABLE_BYTES = 0xC00
_APP, _DATA = 0, 1
_OTA_SLOTS = range(0x10, 0x20)


@dataclass(frozen=True)
class Partition:
    """One entry of the table."""

    name: str
    type: int
    subtype: int
    offset: int
    size: int

    @property
    def is_app(self) -> bool:
        return self.type == _APP

    @property
    def is_ota_data(self) -> bool:
        return (self.type, self.subtype) == (_DATA, 0)


def parse_table(data: bytes) -> list[Partition]:
    """The entries at the start of `data`; none if no table starts there."""
    table = data[: min(len(data), _MAX_TABLE_BYTES) // _ENTRY.size * _ENTRY.size]
    partitions = []
    for magic, kind, subtype, offset, size, name in _ENTRY.iter_unpack(table):
        if magic != b"\xaa\x50" or offset % SECTOR:
            break
        label = name.partition(b"\0")[0].decode(errors="replace")
        partitions.append(Partition(label, kind, subtype, offset, size))
    return partitions


def ota_data_for(app: Partition) -> bytes:
    """The contents of the otadata partition that make the bootloader start this app."""
    if app.subtype not in _OTA_SLOTS:
        return b"\xff" * 2 * SECTOR
    sequence = struct.pack("<I", _OTA_SLOTS.index(app.subtype) + 1)
    chosen = sequence.ljust(28, b"\xff") + struct.pack("<I", zlib.crc32(sequence, 0xFFFFFFFF))
    return chosen.ljust(SECTOR, b"\xff") + bytes(4).ljust(SECTOR, b"\xff")

"""The headers of a bootloader or application binary."""

import struct
from typing import NamedTuple

MAGIC = b"\xe9"
_HEADER = struct.Struct("<xBxB8xH9xB")  # segments, flash size and speed, chip id, whether a hash follows
_SEGMENT = struct.Struct("<4xI")
# esp_app_desc_t opens an application's first segment.
_DESCRIPTION = struct.Struct("<32xI108x32s32s")
_DESCRIPTION_MAGIC = 0xABCD5432


class AppDescription(NamedTuple):
    """What an application says about its build."""

    idf_version: str
    elf_sha256: str | None


def chip_of(binary: bytes) -> str | None:
    """None if it is not a binary for a chip that esptool knows."""
    from esptool.targets import CHIP_DEFS

    if not binary.startswith(MAGIC) or len(binary) < _HEADER.size:
        return None
    chips = {getattr(rom, "IMAGE_CHIP_ID", None): name for name, rom in CHIP_DEFS.items()}
    return chips.get(_HEADER.unpack_from(binary)[2])


def bootloader_offset(chip: str) -> int:
    from esptool.targets import CHIP_DEFS

    return int(CHIP_DEFS[chip].BOOTLOADER_FLASH_OFFSET)


def flash_size(binary: bytes) -> int:
    """The size of the flash chip that it was built for."""
    return 1024 * 1024 << (binary[3] >> 4)


def declared_length(binary: bytes) -> int:
    """Its length by its own headers, which is more than it has if it was cut short."""
    segments, _, _, hashed = _HEADER.unpack_from(binary)
    end = _HEADER.size
    for _ in range(segments):
        if end + _SEGMENT.size > len(binary):
            return end + _SEGMENT.size
        end += _SEGMENT.size + _SEGMENT.unpack_from(binary, end)[0]
    return end // 16 * 16 + 16 + (32 if hashed == 1 else 0)


def describe_app(binary: bytes) -> AppDescription | None:
    magic, version, digest = _DESCRIPTION.unpack(binary[: _DESCRIPTION.size].ljust(_DESCRIPTION.size, b"\0"))
    if magic != _DESCRIPTION_MAGIC:
        return None
    return AppDescription(
        version.rstrip(b"\0").decode(errors="replace"), digest.hex() if any(digest) else None
    )

"""The interface to one kind of finished build, and what its implementations share."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

from hil.bench.image import headers
from hil.bench.image.image import Image
from hil.bench.image.partitions import USUAL_OFFSET, ota_data_for, parse_table

MAX_FLASH_BYTES = 128 * 1024 * 1024
_SETTINGS = {"mode": "qio|qout|dio|dout", "freq": r"\d+m", "size": r"\d+MB|detect"}


class ImageReader(Protocol):
    """Knows where one kind of build keeps its parts, offsets and ELF."""

    name: str
    how_to_finish: str

    def find(self, folder: Path) -> list[Path]:
        """The builds of this kind that are, or lie directly in, this folder. They may be unfinished."""

    def read(self, build: Path) -> Image:
        """Raises `Incomplete` or OSError."""


class Incomplete(Exception):
    """What a build lacks, as a clause."""


def read_file(path: Path) -> bytes:
    if path.stat().st_size > MAX_FLASH_BYTES:
        raise Incomplete(f"{path.name} is larger than any flash chip ({MAX_FLASH_BYTES >> 20} MB)")
    if not (contents := path.read_bytes()):
        raise Incomplete(f"{path.name} is empty")
    return contents


def read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(read_file(path))}
    except (ValueError, TypeError, RecursionError):
        raise Incomplete(f"{path.name} is damaged") from None


def read_sdkconfig(build: Path) -> dict[str, Any]:
    path = build / "config" / "sdkconfig.json"
    return read_json(path) if path.exists() else {}


def flash_settings(words: Sequence[str]) -> dict[str, str]:
    """The mode, frequency and size among esptool's arguments. Others, such as --force, are dropped."""
    settings = {}
    for name, value in re.findall(r"--flash[-_](mode|freq|size)[ =](\S+)", " ".join(words)):
        if not re.fullmatch(f"keep|{_SETTINGS[name]}", value):
            raise Incomplete(f"{value!r} is no flash {name}")
        settings[f"flash_{name}"] = value
    return settings


def checked_chip(name: str, binary: bytes) -> str:
    """The chip that a whole bootloader or application is for."""
    if (chip := headers.chip_of(binary)) is None:
        raise Incomplete(f"{name} is not a program for an ESP32 chip")
    if headers.declared_length(binary) > len(binary):
        raise Incomplete(f"{name} is cut short")
    return chip


def find_app(parts: dict[int, bytes]) -> int:
    """The offset of the application that boots first."""
    table = next(filter(None, (parse_table(parts[offset]) for offset in sorted(parts))), None)
    if table is None:
        raise Incomplete("it has no partition table")
    slots = sorted(partition.offset for partition in table if partition.is_app and partition.offset in parts)
    if not slots:
        raise Incomplete("it has no application where its partition table expects one")
    return slots[0]


def place_parts(bootloader: Path, table: Path, app: Path, ota_data: Iterable[Path]) -> dict[int, bytes]:
    """For a build that names no offsets: the chip gives the bootloader's, and the table the others."""
    program, entries = read_file(bootloader), read_file(table)
    parts = {headers.bootloader_offset(checked_chip(bootloader.name, program)): program}
    partitions = sorted(parse_table(entries), key=lambda partition: partition.offset)
    if (slot := next((partition for partition in partitions if partition.is_app), None)) is None:
        raise Incomplete(f"{table.name} has no partition for an application")
    # A large bootloader pushes the table up, to the sector before the first partition.
    fits = min(parts) + len(program) <= USUAL_OFFSET
    parts[USUAL_OFFSET if fits else partitions[0].offset - 0x1000] = entries
    parts[slot.offset] = read_file(app)
    # Or a board that was once updated over the air would go on booting that update.
    for partition in filter(lambda partition: partition.is_ota_data, partitions):
        own = next(filter(Path.is_file, ota_data), None)
        parts[partition.offset] = read_file(own) if own else ota_data_for(slot)
    return parts


def is_elf_of(elf: Path, image: Image) -> bool:
    with elf.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == image.elf_sha256


def first_file(*paths: Path) -> Path | None:
    return next(filter(Path.is_file, paths), None)

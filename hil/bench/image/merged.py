"""One file with the whole flash, as `esptool merge-bin` writes it."""

import contextlib
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from hil.bench.image import headers
from hil.bench.image.image import Image
from hil.bench.image.partitions import SECTOR, Partition, parse_table
from hil.bench.image.reader import Incomplete, checked_chip, find_app, is_elf_of, read_file

_BLANK = b"\xff"
_SEARCHED_BYTES = 0x40000  # for the bootloader and the partition table


class MergedFile:
    """Splits the file by its partition table, so that its blank gaps erase nothing on the board."""

    name = "merged image"
    how_to_finish = "Give the file that esptool merge-bin or idf.py merge-bin writes, or the build's folder."

    def find(self, folder: Path) -> list[Path]:
        found = []
        for path in sorted(filter(Path.is_file, folder.glob("*.[bB][iI][nN]"))):
            with contextlib.suppress(Incomplete, OSError), path.open("rb") as file:
                _find_table(_from_offset_zero(file.read(_SEARCHED_BYTES))[0])
                found.append(path)
        return found

    def read(self, build: Path) -> Image:
        flash, chip = _from_offset_zero(read_file(build))
        parts, partitions = _split(flash, headers.bootloader_offset(chip))
        app_offset = find_app(parts)
        checked_chip("its application", parts[app_offset])
        nvs = frozenset(each.offset for each in partitions if each.name == "nvs" and each.offset in parts)
        image = Image(build, chip, parts, app_offset, initial_data=nvs)
        elves = filter(Path.is_file, sorted(build.parent.glob("*.elf")))
        return replace(image, elf=next((elf for elf in elves if is_elf_of(elf, image)), None))


def _from_offset_zero(contents: bytes) -> tuple[bytes, str]:
    """Most files start at offset 0, but MicroPython's start at the bootloader."""
    bootloader = contents.lstrip(_BLANK)
    if (chip := headers.chip_of(bootloader)) is None:
        raise Incomplete("it does not start with the bootloader of an ESP32 chip")
    if headers.describe_app(bootloader):
        raise Incomplete("it holds the application alone, with no bootloader or partition table")
    return _BLANK * headers.bootloader_offset(chip) + bootloader, chip


def _find_table(flash: bytes) -> tuple[int, list[Partition]]:
    for offset in range(SECTOR, _SEARCHED_BYTES, SECTOR):
        partitions = parse_table(flash[offset : offset + SECTOR])
        if any(partition.is_app for partition in partitions):
            return offset, partitions
    raise Incomplete("it has no partition table")


def _split(flash: bytes, bootloader: int) -> tuple[dict[int, bytes], list[Partition]]:
    table, partitions = _find_table(flash)
    edges = {bootloader, table, table + SECTOR, len(flash)}
    edges.update(edge for each in partitions for edge in (each.offset, each.offset + each.size))
    programs = {bootloader, *(each.offset for each in partitions if each.is_app)}
    # Blank otadata has a meaning: boot the first application.
    always = {each.offset for each in partitions if each.is_ota_data}
    parts = {}
    for start, end in pairwise(sorted(edge for edge in edges if edge <= len(flash))):
        part = flash[start:end]
        used = len(part.rstrip(_BLANK))
        if start in programs and headers.chip_of(part):
            parts[start] = part[: max(used, headers.declared_length(part))]
        elif used or start in always:
            parts[start] = part  # a file system needs its blank end erased too
    return parts, partitions

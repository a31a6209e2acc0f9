"""ESPHome builds."""

import contextlib
from dataclasses import replace
from pathlib import Path

from hil.bench.image.image import Image
from hil.bench.image.merged import MergedFile
from hil.bench.image.reader import Incomplete, first_file, read_file, read_sdkconfig

_MERGED = "firmware.factory.bin"


class EspHome:
    """Reads the merged file that both of its toolchains write. The pioarduino platform writes one too."""

    name = "ESPHome build"
    how_to_finish = "Run esphome compile again."

    def find(self, folder: Path) -> list[Path]:
        with contextlib.suppress(OSError, Incomplete):
            if read_file(folder / "firmware.bin") not in read_file(folder / _MERGED):
                return []  # the merged file is left from an earlier build
        return [folder] if first_file(folder / _MERGED, folder / "firmware.ota.bin") else []

    def read(self, build: Path) -> Image:
        image = MergedFile().read(build / _MERGED)
        return replace(
            image, elf=image.elf or first_file(build / "firmware.elf"), config=read_sdkconfig(build)
        )

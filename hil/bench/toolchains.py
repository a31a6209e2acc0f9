"""Finds the programs that come with ESP-IDF, PlatformIO and Arduino, also when they are not on PATH."""

import os
import shutil
from pathlib import Path


def idf_tools_folder() -> Path:
    return Path(os.environ.get("IDF_TOOLS_PATH") or "~/.espressif").expanduser()


def platformio_folder() -> Path:
    return Path(os.environ.get("PLATFORMIO_CORE_DIR") or "~/.platformio").expanduser()


def installed_program(name: str) -> str | None:
    """A program among the tools that those three have installed; the newest, if there are several."""
    arduino = (".arduino15", "Library/Arduino15", "AppData/Local/Arduino15")
    folders = [
        *idf_tools_folder().glob("tools/*/*/*/bin"),
        *idf_tools_folder().glob("*/*/*/bin"),
        *platformio_folder().glob("packages/toolchain-*/bin"),
        *(found for data in arduino for found in (Path.home() / data).glob("packages/esp32/tools/*/*/bin")),
    ]
    programs = filter(None, (shutil.which(name, path=folder) for folder in folders))
    return max(programs, key=os.path.getmtime, default=None)

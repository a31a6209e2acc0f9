"""A finished ESP-IDF build folder."""

import json
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hil.errors import ConfigError

# esp_app_desc_t follows the image header and the first segment's header.
_APP_DESCRIPTION = struct.Struct("<32xI108x32s32s")
_APP_MAGIC = 0xABCD5432
_PARTITION = struct.Struct("<2sBBII16s4x")


@dataclass(frozen=True)
class Image:
    folder: Path
    chip: str
    files: dict[int, Path]  # by flash offset
    flash_settings: dict[str, str]
    config: dict[str, Any]  # sdkconfig, without the CONFIG_ prefix; empty if the folder lacks it
    elf: Path | None
    elf_sha256: str | None
    idf_version: str | None
    size: int
    announces: bool  # whether the firmware can print `@hil ready`

    @property
    def console_baud(self) -> int | None:
        return self.config.get("ESP_CONSOLE_UART_BAUDRATE") or None

    def secrets(self) -> list[str]:
        """Passwords that were compiled in; ESP-IDF's Wi-Fi examples print theirs."""
        secret = re.compile(r"PASSWORD|PASSWD|PASS$|SECRET|TOKEN|API_KEY")
        return [v for k, v in self.config.items() if secret.search(k) and isinstance(v, str) and len(v) >= 5]

    def nvs_region(self) -> tuple[int, int]:
        """The offset and size of the partition named nvs."""
        for path in self.files.values():
            table = path.read_bytes()[: 96 * _PARTITION.size]
            if table.startswith(b"\xaa\x50") and len(table) % _PARTITION.size == 0:
                for _, _, _, offset, size, name in _PARTITION.iter_unpack(table):
                    if name.rstrip(b"\0") == b"nvs":
                        return offset, size
        raise ConfigError(f"--erase-nvs: the build in {self.folder} has no partition named nvs.")


def read_image(folder: Path) -> Image:
    try:
        return _read(folder)
    except OSError as error:
        problem = f"cannot read {error.filename} ({error.strerror})"
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        problem = f"its flasher_args.json or config/sdkconfig.json is damaged ({error!r})"
    raise ConfigError(
        f"{folder} is not a finished ESP-IDF build: {problem}. "
        "Run idf.py build, and point --build-dir at the folder that holds flasher_args.json."
    )


def _read(folder: Path) -> Image:
    arguments = json.loads((folder / "flasher_args.json").read_bytes())
    config_file = folder / "config" / "sdkconfig.json"
    config = json.loads(config_file.read_bytes()) if config_file.exists() else {}
    files = {int(offset, 0): folder / name for offset, name in arguments["flash_files"].items()}
    contents = {path: path.read_bytes() for path in files.values()}
    app_file = max(contents, key=lambda path: len(contents[path]))
    if "app" in arguments:
        app_file = folder / arguments["app"]["file"]
    app = contents[app_file]
    magic, version, digest = _APP_DESCRIPTION.unpack_from(app.ljust(_APP_DESCRIPTION.size, b"\0"))
    described = magic == _APP_MAGIC
    elves = [app_file.with_suffix(".elf"), *sorted(folder.glob("*.elf"))]
    return Image(
        folder=folder,
        chip=config.get("IDF_TARGET") or arguments["extra_esptool_args"]["chip"],
        files=files,
        flash_settings=dict(arguments["flash_settings"]),
        config=config,
        elf=next((elf for elf in elves if elf.is_file()), None),
        elf_sha256=digest.hex() if described and any(digest) else None,
        idf_version=version.rstrip(b"\0").decode(errors="replace") if described else None,
        size=len(app),
        announces=b"@hil ready" in app or (b"@hil %s" in app and b"ready ip=" in app),
    )


def find_build_dir(build_dir: Path, app_path: Path | None) -> Path:
    """As in pytest-embedded, a relative folder is sought in the app first, then in the working directory."""
    build_dir = build_dir.expanduser()
    places = [base / build_dir for base in (app_path, Path.cwd()) if base]
    for place in places:
        if place.is_dir():
            return place.resolve()
    tried = " or ".join(dict.fromkeys(map(str, places)))
    raise ConfigError(f"--build-dir: there is no folder {tried}. Build it first, or drop the option.")

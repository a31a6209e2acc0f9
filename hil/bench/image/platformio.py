"""PlatformIO projects and builds."""

import contextlib
import json
import re
import shutil
from pathlib import Path, PureWindowsPath
from typing import Any

from hil.bench.image import headers
from hil.bench.image.builder import BuildJob, Tool, choose
from hil.bench.image.image import Image
from hil.bench.image.reader import (
    Incomplete,
    checked_chip,
    find_app,
    first_file,
    place_parts,
    read_file,
    read_json,
    read_sdkconfig,
)
from hil.bench.image.source_copy import update_copy
from hil.bench.toolchains import platformio_folder
from hil.errors import BenchError, ConfigError

_OPTION = "--mcp-pio-env"
_OTA_DATA = ("ota_data_initial.bin", "boot_app0.bin")
_METADATA = "idedata.json"


class PlatformIo:
    """Builds one environment with pio, and reads its folder under .pio/build."""

    system = "PlatformIO"
    name = "PlatformIO build"
    how_to_finish = "Run pio run, and point --build-dir at .pio/build/ENVIRONMENT."
    how_to_install = "Install PlatformIO Core (pipx install platformio)"
    usual_output = ".pio/build"

    def find(self, folder: Path) -> list[Path]:
        if first_file(folder / "partitions.bin", folder / _METADATA):
            return [folder]
        with contextlib.suppress(OSError), (folder / "firmware.bin").open("rb") as file:
            if headers.describe_app(file.read(256)):  # MicroPython gives that name to a merged file
                return [folder]
        return []

    def read(self, build: Path) -> Image:
        metadata = read_json(build / _METADATA) if (build / _METADATA).exists() else {}
        try:
            # A script may rename the program. The paths are those of the computer that built it.
            named = [build / PureWindowsPath(metadata["prog_path"]).name] if "prog_path" in metadata else []
            elf = first_file(*named, build / "firmware.elf", *sorted(build.glob("*.elf")))
            app = elf.with_suffix(".bin") if elf else build / "firmware.bin"
            parts = _listed_parts(build, app, metadata["extra"]) if "extra" in metadata else None
        except (KeyError, ValueError, TypeError, AttributeError):
            raise Incomplete(f"its {_METADATA} is damaged") from None
        ota_data = [build / name for name in _OTA_DATA]
        parts = parts or place_parts(build / "bootloader.bin", build / "partitions.bin", app, ota_data)
        return Image(
            build, checked_chip(app.name, read_file(app)), parts, find_app(parts), elf, read_sdkconfig(build)
        )

    def is_project(self, folder: Path) -> bool:
        return (folder / "platformio.ini").is_file()

    def find_tool(self) -> Tool | None:
        # The editor extensions install it in a folder that is not on PATH.
        folders = [None, *(platformio_folder() / "penv" / name for name in ("bin", "Scripts"))]
        programs = (shutil.which(name, path=folder) for folder in folders for name in ("pio", "platformio"))
        return next((Tool((program,)) for program in programs if program), None)

    def build(self, job: BuildJob) -> Path:
        project = update_copy(
            job.project, job.work, fetched=["managed_components", ".pio/libdeps"], left_out=[".pio"]
        )
        environment = _environment(job, project)
        job.progress(f"Using the PlatformIO environment {environment}")
        where = ("--project-dir", str(project), "--environment", environment)
        job.run("run", *where, "--target", "buildprog")  # or the project's own `targets` might upload it
        try:  # this also writes idedata.json
            return Path(_ask_json(job.tool, "project", "metadata", *where)[environment]["prog_path"]).parent
        except (BenchError, KeyError):  # a project's scripts may work only in a real build
            return project / self.usual_output / environment


def _listed_parts(build: Path, app: Path, extra: dict[str, Any]) -> dict[int, bytes] | None:
    """What its own upload writes. None if that names files which only the building computer has."""
    parts = {}
    for entry in extra["flash_images"]:
        if (path := first_file(build / PureWindowsPath(entry["path"]).name, Path(entry["path"]))) is None:
            return None
        parts[int(str(entry["offset"]), 0)] = read_file(path)
    offset = extra.get("application_offset")
    return {**parts, int(str(offset), 0): read_file(app)} if parts and offset else None


def _ask_json(tool: Tool, *arguments: str) -> Any:
    # Notices about updates and downloads come on lines of their own.
    for line in tool.ask(*arguments, "--json-output").splitlines():
        with contextlib.suppress(ValueError):
            if line.startswith(("[", "{")):
                return json.loads(line)
    raise BenchError(f"pio {arguments[0]} printed no JSON.", "Use PlatformIO Core 6 or later.")


def _environment(job: BuildJob, project: Path) -> str:
    sections = {
        name: dict(pairs) for name, pairs in _ask_json(job.tool, "project", "config", "-d", str(project))
    }
    environments = {name[4:]: values for name, values in sections.items() if name.startswith("env:")}
    if named := job.options.pio_env:
        if named not in environments:
            raise ConfigError(
                f"{_OPTION}: the project has no environment {named!r}. Use: {', '.join(environments)}."
            )
        return named
    boards: dict[str, str | None] = {}
    chips = {name: _chip(job.tool, project, values, boards) for name, values in environments.items()}
    defaults = sections.get("platformio", {}).get("default_envs", [])
    return choose(chips, defaults, str(job.options.chip), "PlatformIO environment", _OPTION)


def _chip(tool: Tool, project: Path, values: dict[str, Any], boards: dict[str, str | None]) -> str | None:
    """`boards` remembers answers, as each costs a run of pio."""
    platform, board = values.get("platform", "no platform"), values.get("board")
    if mcu := values.get("board_build.mcu"):
        return str(mcu).lower()
    if not (board and re.search("espressif32|esp32", platform, re.IGNORECASE)):
        return str(board or platform)
    with contextlib.suppress(OSError, Incomplete, KeyError):
        return str(read_json(project / "boards" / f"{board}.json")["build"]["mcu"]).lower()
    if board not in boards:
        boards[board] = _ask_chip(tool, board, "--installed") or _ask_chip(tool, board)
    return boards[board]


def _ask_chip(tool: Tool, board: str, *flags: str) -> str | None:
    with contextlib.suppress(BenchError):
        listed = _ask_json(tool, "boards", board, *flags)
        return next((str(each["mcu"]).lower() for each in listed if each["id"] == board), None)
    return None

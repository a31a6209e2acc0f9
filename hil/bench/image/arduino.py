"""Arduino sketches and builds."""

import contextlib
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from hil.bench.image.builder import BuildJob, Tool, choose
from hil.bench.image.image import Image
from hil.bench.image.merged import MergedFile
from hil.bench.image.reader import (
    Incomplete,
    checked_chip,
    find_app,
    first_file,
    flash_settings,
    place_parts,
    read_file,
)
from hil.errors import BenchError, ConfigError

_OPTION = "--mcp-fqbn"
_CORE = "esp32:esp32"


class Arduino:
    """Builds with arduino-cli, and reads its build folder or the binaries that the IDE exports."""

    system = "Arduino"
    name = "Arduino build"
    how_to_finish = (
        "Run arduino-cli compile --build-path FOLDER, or Sketch > Export Compiled Binary in the IDE."
    )
    how_to_install = f"Put arduino-cli on PATH and run arduino-cli core install {_CORE}"
    usual_output = "build"

    def find(self, folder: Path) -> list[Path]:
        apps = sorted(folder.glob("*.ino.bin"))
        if len(apps) > 1:
            return apps
        unfinished = (folder / "build.options.json").exists() or any(folder.glob("*.ino.partitions.bin"))
        return [folder] if apps or unfinished else []

    def read(self, build: Path) -> Image:
        app = build if build.is_file() else next(build.glob("*.ino.bin"), None)
        if app is None:
            raise Incomplete("it has no SKETCH.ino.bin")
        folder, settings = app.parent, {}
        chip = checked_chip(app.name, read_file(app))
        listing, merged = folder / "flash_args", app.with_suffix(".merged.bin")
        text = listing.read_text(encoding="utf-8-sig", errors="replace") if listing.exists() else ""
        files = {
            int(at, 16): name for at, name in re.findall(r"^\s*(0x[0-9a-fA-F]+) +(.*\S)", text, re.MULTILINE)
        }
        if app.name in files.values():  # core 3.3
            parts = {offset: read_file(folder / name) for offset, name in files.items()}
            settings = flash_settings(text.split())
        elif merged.exists() and read_file(app) in read_file(merged):  # core 3.0
            parts = MergedFile().read(merged).parts
        else:
            bootloader, table = app.with_suffix(".bootloader.bin"), app.with_suffix(".partitions.bin")
            parts = place_parts(bootloader, table, app, [folder / "boot_app0.bin"])
        elf = first_file(app.with_suffix(".elf"))
        return Image(build, chip, parts, find_app(parts), elf, flash_settings=settings)

    def is_project(self, folder: Path) -> bool:
        return any(folder.glob("*.ino"))

    def find_tool(self) -> Tool | None:
        return Tool((program,)) if (program := shutil.which("arduino-cli")) else None

    def build(self, job: BuildJob) -> Path:
        flag, value = _board(job)
        job.progress(f"Using {flag} {value}")
        folder = job.work / "build"
        arguments = [flag, value, "--build-path", str(folder), "--export-binaries=false"]
        # A library's example is built with that library, not with an installed release of it.
        library = next(
            (each for each in job.project.parents if (each / "library.properties").is_file()), None
        )
        if library and flag == "--fqbn" and not _sketch_settings(job.project).get("default_profile"):
            arguments += ["--library", str(library)]
        advice = f"Install a missing core or library with arduino-cli, or name your board with {_OPTION}."
        job.run("compile", *arguments, str(job.project), advice=advice)
        return folder


def _board(job: BuildJob) -> tuple[str, str]:
    """The option of arduino-cli that selects the board: a profile of the sketch, or an FQBN."""
    chip, settings = str(job.options.chip), _sketch_settings(job.project)
    try:
        choices = {str(name): str(each["fqbn"]) for name, each in (settings.get("profiles") or {}).items()}
    except (AttributeError, KeyError, TypeError):
        raise ConfigError(f"A profile in {job.project / 'sketch.yaml'} has no fqbn. Add it.") from None
    profiles = set(choices)
    name = job.options.fqbn
    if name is None:
        if own := settings.get("default_fqbn"):
            choices[str(own)] = str(own)
        chips = {name: _chip(job.tool, fqbn) for name, fqbn in choices.items()}
        if {chip, None} & set(chips.values()):
            name = choose(
                chips, [str(settings.get("default_profile") or own)], chip, "Arduino profile", _OPTION
            )
        else:
            # Serial goes to the UART unless the board's options send it to the chip's own USB port.
            name = f"{_CORE}:{chip}" + (":CDCOnBoot=cdc" if job.usb_console else "")
    if name not in profiles and name.count(":") < 2:
        hint = f", or one of the sketch's profiles: {', '.join(sorted(profiles))}" if profiles else ""
        raise ConfigError(f"{_OPTION}: {name!r} is no FQBN. Write it like {_CORE}:{chip}{hint}.")
    return ("--profile" if name in profiles else "--fqbn"), name


def _sketch_settings(project: Path) -> dict[str, Any]:
    path = first_file(project / "sketch.yaml", project / "sketch.yml")
    try:
        return {**(yaml.safe_load(path.read_bytes()) or {})} if path else {}
    except (yaml.YAMLError, TypeError) as error:
        raise ConfigError(f"{path} is not a sketch project file: {error}") from None


def _chip(tool: Tool, fqbn: str) -> str | None:
    _, architecture, board, *_ = [*fqbn.split(":"), "", ""]
    if architecture != "esp32":
        return architecture
    with contextlib.suppress(BenchError):  # a profile's core need not be installed yet
        properties = tool.ask("board", "details", "--fqbn", fqbn, "--show-properties")
        if mcu := re.search(r"^build\.mcu=(\w+)", properties, re.MULTILINE):
            return mcu[1]
    return board if re.fullmatch(r"esp32(?:[a-z]\d+)?", board) else None

"""ESP-IDF projects and builds."""

import re
from pathlib import Path

from hil.bench.image import headers
from hil.bench.image.builder import BuildJob, Tool
from hil.bench.image.idf_install import find_idf
from hil.bench.image.image import Image
from hil.bench.image.reader import (
    Incomplete,
    checked_chip,
    first_file,
    flash_settings,
    read_file,
    read_json,
    read_sdkconfig,
)
from hil.bench.image.source_copy import update_copy
from hil.bench.options import BenchOptions
from hil.errors import ConfigError

ARGUMENTS = "flasher_args.json"


class EspIdf:
    """Builds with idf.py, and reads the flasher_args.json that it leaves."""

    system = "ESP-IDF"
    name = "ESP-IDF build"
    how_to_finish = f"Run idf.py build, and point --build-dir at the folder that holds {ARGUMENTS}."
    how_to_install = "Install ESP-IDF, or source the export.sh of one that is installed"
    usual_output = "build"

    def find(self, folder: Path) -> list[Path]:
        # PlatformIO's CMake leaves these files too, with names that are not its own binaries'.
        marked = first_file(folder / ARGUMENTS, folder / "project_description.json", folder / "config.env")
        return [folder] if marked and not (folder / "partitions.bin").exists() else []

    def read(self, build: Path) -> Image:
        arguments, config = read_json(build / ARGUMENTS), read_sdkconfig(build)
        try:
            settings = flash_settings(arguments["write_flash_args"])
            files = {int(offset, 0): build / name for offset, name in arguments["flash_files"].items()}
            parts = {offset: read_file(path) for offset, path in files.items()}
            largest = max(parts, key=lambda offset: len(parts[offset]))
            app = int(arguments["app"]["offset"], 0) if "app" in arguments else largest
            chip = config.get("IDF_TARGET") or arguments["extra_esptool_args"]["chip"]
            entries = [entry for entry in arguments.values() if isinstance(entry, dict)]
            encrypted = {int(entry["offset"], 0) for entry in entries if entry.get("encrypted") == "true"}
            elf = first_file(files[app].with_suffix(".elf"), *sorted(build.glob("*.elf")))
        except KeyError as error:
            raise Incomplete(f"its {ARGUMENTS} has no {error}") from None
        except (ValueError, TypeError, AttributeError):
            raise Incomplete(f"its {ARGUMENTS} is damaged") from None
        for offset, part in parts.items():
            if offset == app or (offset == min(parts) and part.startswith(headers.MAGIC)):
                checked_chip(files[offset].name, part)
        return Image(build, chip, parts, app, elf, config, settings, frozenset(encrypted))

    def is_project(self, folder: Path) -> bool:
        if not (folder / "CMakeLists.txt").is_file():
            return False
        if (folder / "platformio.ini").exists():  # PlatformIO writes a CMakeLists.txt, and builds src
            return (folder / "main").is_dir()
        return not any(folder.glob("*.ino")) or b"project.cmake" in (folder / "CMakeLists.txt").read_bytes()

    def find_tool(self) -> Tool | None:
        return find_idf()

    def build(self, job: BuildJob) -> Path:
        names = overlays(job.project, job.options)
        return run_idf(job, update_copy(job.project, job.work, fetched=["managed_components"]), names)


def overlays(project: Path, options: BenchOptions) -> list[str]:
    """The files that are applied on top of the project's configuration."""
    variants = {path.name.removeprefix("sdkconfig.ci.") for path in project.glob("sdkconfig.ci.*")}
    if options.variant not in variants | {"default"}:
        known = ", ".join(sorted(variants | {"default"}))
        raise ConfigError(f"--mcp-firmware: {project.name} has no variant {options.variant!r}. Use: {known}.")
    names = [f"sdkconfig.ci.{options.variant}", *(["sdkconfig.qemu"] if options.qemu else [])]
    return [name for name in names if (project / name).is_file()]


def run_idf(job: BuildJob, project: Path, overlays: list[str]) -> Path:
    folder, chip = job.work / "build", job.options.chip
    folder.mkdir(exist_ok=True)
    sdkconfig, own = folder / "sdkconfig", project / "sdkconfig"
    # Values in an old one would win over edited defaults. It also makes CMake look for new source files.
    sdkconfig.unlink(missing_ok=True)
    if own.is_file():
        target = re.search(rb'^CONFIG_IDF_TARGET="(\w+)"', own.read_bytes(), re.MULTILINE)
        if target is None or target[1].decode() == chip:
            sdkconfig.write_bytes(b"\n".join((project / name).read_bytes() for name in [own.name, *overlays]))
        else:
            job.progress(
                f"Its sdkconfig is for {target[1].decode()}, so the build uses the project's defaults"
            )
    arguments = ["-C", str(project), "-B", str(folder), f"-DIDF_TARGET={chip}", f"-DSDKCONFIG={sdkconfig}"]
    if overlays:
        defaults = ["sdkconfig.defaults"] if (project / "sdkconfig.defaults").is_file() else []
        arguments.append(f"-DSDKCONFIG_DEFAULTS={';'.join(defaults + overlays)}")
    # CMake would remember the list of an earlier build, which may name a file that has gone.
    listed = job.work / "overlays.txt"
    if listed.exists() and listed.read_text(encoding="utf-8") != arguments[-1]:
        (folder / "CMakeCache.txt").unlink(missing_ok=True)
    listed.write_text(arguments[-1], encoding="utf-8")
    job.run(*arguments, "build")
    return folder

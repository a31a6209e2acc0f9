"""From options to the image that a run uses."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from hil.bench.boot import missing_credentials
from hil.bench.image import cache, reference
from hil.bench.image.arduino import Arduino
from hil.bench.image.builder import Builder, BuildJob, Tool
from hil.bench.image.esp_idf import EspIdf
from hil.bench.image.finished import read_image
from hil.bench.image.image import Image
from hil.bench.image.platformio import PlatformIo
from hil.bench.image.reader import is_elf_of
from hil.bench.image.source_copy import digest, source_files
from hil.bench.options import BenchOptions, Progress
from hil.errors import BenchError, ConfigError

BUILDERS: tuple[Builder, ...] = (EspIdf(), PlatformIo(), Arduino())
_SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".h", ".hpp", ".ino", ".S"}


def prebuilt_image(options: BenchOptions) -> Image | None:
    """The build that --build-dir names."""
    project = _project(options)
    if options.build_dir is None:
        return None
    # As in pytest-embedded, a relative path is sought in the app first, then in the working directory.
    places = [base / options.build_dir.expanduser() for base in (project, Path.cwd()) if base]
    if (place := next(filter(Path.exists, places), None)) is None:
        tried = " or ".join(dict.fromkeys(map(str, places)))
        raise ConfigError(
            f"--build-dir: there is no folder or file {tried}. Build it first, or drop the option."
        )
    image = read_image(place.resolve(), options.chip, options.pio_env)
    if options.elf is None:
        return image
    if not (options.elf.is_file() and os.access(options.elf, os.R_OK)):
        raise ConfigError(f"--mcp-elf: cannot read the file {options.elf}.")
    if image.elf_sha256 and not is_elf_of(options.elf, image):
        raise ConfigError(
            f"--mcp-elf: {options.elf} is from another build than {image.source}, whose ELF has the SHA-256 "
            f"{image.elf_sha256}. Give that one, or drop the option."
        )
    return replace(image, elf=options.elf)


def existing_image(options: BenchOptions) -> Image | None:
    """The build that the user named or, as in pytest-embedded, the one that lies in the project."""
    if image := prebuilt_image(options):
        return image
    if project := _project(options):
        for output in dict.fromkeys(project / builder.usual_output for builder in BUILDERS):
            with contextlib.suppress(ConfigError):  # the user did not ask for it, so it may be anything
                return read_image(output, options.chip, options.pio_env)
    return None


def built_image(options: BenchOptions, progress: Progress, *, usb_console: bool = False) -> Image:
    """Build the user's project or the reference firmware."""
    if (project := _project(options)) is None:
        reference.check_choice(options)
        if (idf := EspIdf().find_tool()) is None:
            raise _not_installed(EspIdf())
        if not options.qemu and "wifi_ssid" not in options.answers():
            raise missing_credentials()  # better now than after minutes of building
        return read_image(reference.build_reference(options, idf, progress))
    builders = _builders(project, options)
    for builder in builders:
        if tool := builder.find_tool():
            return _build(builder, tool, project, options, progress, usb_console)
    if (image := existing_image(options)) and not _edited_since(image, project):
        progress(f"{builders[0].system} was not found, so the build in {image.source} is used as it is")
        return image
    raise _not_installed(builders[0])


def _build(
    builder: Builder, tool: Tool, project: Path, options: BenchOptions, progress: Progress, usb_console: bool
) -> Image:
    """The tool runs every time: only it knows all that the firmware is made from."""
    recipe = [options.chip, options.variant, options.qemu, options.pio_env, options.fqbn]
    name = cache.key(str(project), tool.command, tool.version, recipe, os.environ.get("SDKCONFIG_DEFAULTS"))
    with cache.work_folder(name, progress) as work:
        progress(
            f"Building {project.name} for {options.chip} with {builder.system}; a first build takes minutes"
        )
        folder = builder.build(BuildJob(project, options, tool, work, progress, usb_console))
        image = read_image(folder, options.chip)
        if image.elf is None:
            return image
        kept = cache.keep(cache.key(image.elf.name, digest(image.elf)), image.elf.parent, [image.elf], work)
        return replace(image, elf=kept / image.elf.name)


def _project(options: BenchOptions) -> Path | None:
    path = options.app_path
    if path is None or path.is_dir():
        return path
    if not path.exists():
        raise ConfigError(f"--app-path: there is no folder {path}.")
    if path.suffix != ".ino" and path.name not in ("platformio.ini", "CMakeLists.txt"):
        raise _no_project(path)
    return path.parent


def _builders(project: Path, options: BenchOptions) -> list[Builder]:
    builders = [builder for builder in BUILDERS if builder.is_project(project)]
    if not builders:
        raise _no_project(project)
    for option, given, kind in (
        ("--mcp-pio-env", options.pio_env, PlatformIo),
        ("--mcp-fqbn", options.fqbn, Arduino),
    ):
        if given and not (builders := [builder for builder in builders if isinstance(builder, kind)]):
            raise ConfigError(f"{option} is for {kind.system} projects, and {project} is not one. Drop it.")
    return builders


def _no_project(path: Path) -> ConfigError:
    marks = ("platformio.ini", "*.ino", "sdkconfig.defaults")
    inside = sorted(
        {str(file.parent) for mark in marks for up in ("*", "*/*") for file in path.glob(f"{up}/{mark}")}
    )
    advice = (
        f"Name a project's folder, such as {', '.join(inside[:3])}" if inside else "Name the project's folder"
    )
    return ConfigError(
        f"--app-path: {path} is not an ESP-IDF, PlatformIO or Arduino project: it has no CMakeLists.txt, "
        f"platformio.ini or .ino file. {advice}. For a finished build, such as ESPHome's, use --build-dir."
    )


def _edited_since(image: Image, project: Path) -> bool:
    binaries = image.source.glob("*.bin") if image.source.is_dir() else [image.source]
    built = max((path.stat().st_mtime for path in binaries), default=0.0)
    sources = (path for path in source_files(project) if path.suffix in _SOURCE_SUFFIXES and path.is_file())
    return any(path.stat().st_mtime > built for path in sources if not path.is_relative_to(image.source))


def _not_installed(builder: Builder) -> BenchError:
    return BenchError(
        f"{builder.system} was not found, so the firmware cannot be built.",
        f"{builder.how_to_install}, or name a finished build with --build-dir.",
    )

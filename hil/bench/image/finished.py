"""Reads a finished build of any kind."""

import os
from collections.abc import Iterator
from pathlib import Path

from hil.bench.image.arduino import Arduino
from hil.bench.image.esp_idf import EspIdf
from hil.bench.image.esphome import EspHome
from hil.bench.image.image import Image
from hil.bench.image.merged import MergedFile
from hil.bench.image.platformio import PlatformIo
from hil.bench.image.reader import ImageReader, Incomplete
from hil.errors import ConfigError

# The first that knows a folder reads it. A later one might find an old merged file beside a failed build.
READERS: tuple[ImageReader, ...] = (EspHome(), EspIdf(), Arduino(), PlatformIo(), MergedFile())
_MAX_DEPTH = 5  # .esphome/build/NAME/.pioenvs/NAME
_MAX_FOLDERS = 2000
_NO_BUILDS = {".git", "libdeps", "managed_components", "node_modules", "components", "src"}


def read_image(path: Path, chip: str | None = None, environment: str | None = None) -> Image:
    """The build at a path. If that holds several, the one for this chip and PlatformIO environment."""
    builds = _find_builds(path)
    if not builds:
        raise ConfigError(
            f"{path} is not a finished build: it holds no ESP-IDF, Arduino, PlatformIO or ESPHome build "
            "and no merged .bin. Point --build-dir at one of those, or give the project with --app-path."
        )
    if environment and builds[0][1] != path:  # a build that is named outright may have been renamed
        names = ", ".join(build.name for _, build in builds)
        if not (builds := [(reader, build) for reader, build in builds if build.name == environment]):
            raise ConfigError(
                f"--mcp-pio-env: {path} holds no build of {environment!r}, only {names}. "
                f"Run pio run -e {environment}, or choose one of those."
            )
    images, refusals = [], []
    for reader, build in builds:
        try:
            images.append(reader.read(build))
        except (Incomplete, OSError) as error:
            problem = (
                f"cannot read {error.filename} ({error.strerror})" if isinstance(error, OSError) else error
            )
            refusals.append(f"{build} is not a finished {reader.name}: {problem}. {reader.how_to_finish}")
    fitting = [image for image in images if chip in (None, image.chip)]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        listing = "\n  ".join([f"{path} holds several builds:", *(str(image.source) for image in fitting)])
        raise ConfigError(f"{listing}\nChoose one with --build-dir.")
    if refusals:
        raise ConfigError(refusals[0])
    chips = list(dict.fromkeys(image.chip for image in images))
    raise ConfigError(
        f"The build in {path} is for {' and '.join(chips)}, but --target is {chip}. "
        f"Use --target {chips[0]}, or build for {chip}."
    )


def _find_builds(path: Path) -> list[tuple[ImageReader, Path]]:
    if path.is_file():
        return [(Arduino() if path.name.endswith(".ino.bin") else MergedFile(), path)]
    return list(_search(path))


def _search(top: Path) -> Iterator[tuple[ImageReader, Path]]:
    for _, (name, children, _) in zip(range(_MAX_FOLDERS), os.walk(top), strict=False):
        folder = Path(name)
        found = next(filter(None, ([(each, build) for build in each.find(folder)] for each in READERS)), [])
        yield from found
        deeper = not found and len(folder.parts) - len(top.parts) < _MAX_DEPTH
        children[:] = sorted(set(children) - _NO_BUILDS) if deeper else []

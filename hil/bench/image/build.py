"""Builds firmware into a cache that is keyed by content."""

import fnmatch
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
import platformdirs

from hil import data
from hil.bench.boot import missing_credentials
from hil.bench.image.idf import MAX_BUILD_SECONDS, Idf, run_build
from hil.bench.image.image import read_image
from hil.bench.options import BenchOptions, Progress
from hil.errors import BenchError, ConfigError

KEPT_IMAGES = 50
_KEPT_WORK_FOLDERS = 10
# The component manager writes these into the project during a build.
_FETCHED = ("managed_components", "dependencies.lock")
_NOT_SOURCES = {"__pycache__", "node_modules", "sdkconfig.old", *_FETCHED}
# A folder with one of these is a build, a Python environment, a cache or one of our reports.
_OUTPUT_MARKERS = {"CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG", "results.json", "console.log", "flash.log"}


def cache_folder() -> Path:
    chosen = os.environ.get("MCP_HIL_CACHE")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("pytest-mcp-hil")


def build(options: BenchOptions, idf: Idf | None, progress: Progress) -> Path:
    """A folder with the image for these sources and settings. It is built only if the cache lacks it."""
    project = _project(options)
    overlays = _overlays(project, options)
    if idf is None:
        raise BenchError(
            "ESP-IDF is not set up in this shell: idf.py was not found.",
            "Install ESP-IDF 5.4 or later and source its export.sh, or name a build with --build-dir.",
        )
    if options.app_path is None and not options.qemu and "wifi_ssid" not in options.answers():
        raise missing_credentials()  # better now than after minutes of building
    try:
        return _cached_build(project, overlays, options, idf, progress)
    except filelock.Timeout:
        raise BenchError(
            "Another run has been building this firmware for an hour.", "End that run."
        ) from None
    except OSError as error:
        raise BenchError(
            f"The firmware could not be built in {cache_folder()}: {error}",
            "Check the permissions and the free space, or set MCP_HIL_CACHE to another folder.",
        ) from None


def _project(options: BenchOptions) -> Path:
    if options.app_path is None:
        names = sorted(path.parent.name for path in data.FIRMWARE.glob("*/CMakeLists.txt"))
        if options.firmware not in names:
            raise ConfigError(f"--mcp-firmware: no firmware {options.firmware!r}. Use: {', '.join(names)}.")
        return data.FIRMWARE / options.firmware
    if not (options.app_path / "CMakeLists.txt").is_file():
        raise ConfigError(
            f"--app-path: {options.app_path} is not an ESP-IDF project, as it has no CMakeLists.txt. "
            "Name the project's folder, or give a finished build with --build-dir."
        )
    return options.app_path


def _overlays(project: Path, options: BenchOptions) -> list[str]:
    variants = {path.name.removeprefix("sdkconfig.ci.") for path in project.glob("sdkconfig.ci.*")}
    if options.variant not in variants | {"default"}:
        known = ", ".join(sorted(variants | {"default"}))
        raise ConfigError(f"--mcp-firmware: {project.name} has no variant {options.variant!r}. Use: {known}.")
    names = [f"sdkconfig.ci.{options.variant}", *(["sdkconfig.qemu"] if options.qemu else [])]
    return [name for name in names if (project / name).is_file()]


def _cached_build(
    project: Path, overlays: list[str], options: BenchOptions, idf: Idf, progress: Progress
) -> Path:
    cache, reference = cache_folder(), options.app_path is None
    sources = _digest(data.FIRMWARE if reference else project)
    recipe = [project.name, options.chip, overlays, idf.revision(), os.environ.get("SDKCONFIG_DEFAULTS")]
    # A user's project keeps one work folder through its edits, so that rebuilds are incremental.
    work = cache / "work" / _key(recipe, sources if reference else str(project))
    work.mkdir(parents=True, exist_ok=True)
    if reference:
        project = work / "firmware" / project.name

    def image_folder() -> Path:
        outside = [] if reference else [_digest(path) for path in _dependencies(project, work / "build", idf)]
        return cache / "images" / _key(recipe, sources, outside)

    # Builds of one project for different chips would fetch components into the same folder.
    lock = _work_lock(work if reference else cache / "work" / _key(str(project)))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        progress("Waiting for another run that is building the same firmware")
        lock.acquire(timeout=MAX_BUILD_SECONDS)
    in_use = lock if reference else _work_lock(work)  # keeps `_prune` away
    try:
        in_use.acquire(timeout=MAX_BUILD_SECONDS)
        if (image := image_folder()).is_dir():
            progress(f"Using the cached build of {project.name} for {options.chip}")
        else:
            progress(f"Building {project.name} for {options.chip}; the first build takes minutes")
            if reference:
                _copy(_source_files(data.FIRMWARE), data.FIRMWARE, work / "firmware")
            arguments = _configure(project, work / "build", overlays, options, progress)
            run_build(idf, arguments, work / "build.log", progress)
            _store(work / "build", image := image_folder(), staging=work / "image")
            _prune(cache, keep=work)
        image.touch()
        return image
    finally:
        in_use.release()
        lock.release()


def _configure(
    project: Path, folder: Path, overlays: list[str], options: BenchOptions, progress: Progress
) -> list[str]:
    """Write the configuration into the build folder, so that the project's own is never changed."""
    folder.mkdir(parents=True, exist_ok=True)
    sdkconfig, own = folder / "sdkconfig", project / "sdkconfig"
    sdkconfig.unlink(missing_ok=True)  # values in an old one would win over edited defaults
    if own.is_file():
        target = re.search(rb'^CONFIG_IDF_TARGET="(\w+)"', own.read_bytes(), re.MULTILINE)
        if target is None or target[1].decode() == options.chip:
            sdkconfig.write_bytes(b"\n".join((project / name).read_bytes() for name in [own.name, *overlays]))
        else:
            progress(f"{own} is for {target[1].decode()}, so the build uses the project's defaults instead")
    arguments = [
        "-C",
        str(project),
        "-B",
        str(folder),
        f"-DIDF_TARGET={options.chip}",
        f"-DSDKCONFIG={sdkconfig}",
    ]
    if overlays:
        defaults = ["sdkconfig.defaults"] if (project / "sdkconfig.defaults").is_file() else []
        arguments.append(f"-DSDKCONFIG_DEFAULTS={';'.join(defaults + overlays)}")
    return arguments


def _dependencies(project: Path, folder: Path, idf: Idf) -> list[Path]:
    """What the last build used besides the project's own files and ESP-IDF."""
    try:
        description = json.loads((folder / "project_description.json").read_bytes())
        used = [*description["build_component_paths"]]
        for component in description.get("build_component_info", {}).values():
            used += component.get("sources", [])
            used += [os.path.join(component["dir"], name) for name in component.get("include_dirs", [])]
    except (OSError, ValueError, KeyError):
        description, used = {}, []
    known = [
        Path(path).resolve() for path in (project, folder, idf.root, description.get("idf_path")) if path
    ]
    outside: list[Path] = []
    for path in sorted({Path(name).resolve() for name in used if name}):
        if not any(path.is_relative_to(root) for root in known + outside):
            outside.append(path)
    return [*outside, *(project / name for name in _FETCHED)]


def _source_files(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    visited = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        marked = _OUTPUT_MARKERS.intersection(files) or fnmatch.filter(files, "transcript*.log")
        output = folder != str(root) and "CMakeLists.txt" not in files and marked
        if output or real in visited or real == cache_folder():
            folders.clear()
            continue
        visited.add(real)
        folders[:] = _source_names(folders)
        yield from (path for name in _source_names(files) if (path := Path(folder, name)).is_file())


def _source_names(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(".") and name not in _NOT_SOURCES)


def _digest(root: Path) -> str:
    parts = []
    for path in _source_files(root):
        contents = path.read_bytes()
        if path.name == "dependencies.lock":  # it also names the chip that was built last
            contents = re.sub(rb"(?m)^target: .*", b"", contents)
        parts.append((path.relative_to(root).as_posix(), hashlib.sha256(contents).hexdigest()))
    return _key(parts)


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _copy(files: Iterable[Path], source: Path, target: Path) -> None:
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _store(folder: Path, target: Path, staging: Path) -> None:
    """Keep what flashing and decoding need where no later build can change it."""
    image = read_image(folder)
    shutil.rmtree(staging, ignore_errors=True)
    kept = [folder / "config" / "sdkconfig.json", *([image.elf] if image.elf else [])]
    _copy(filter(Path.is_file, kept), folder, staging)
    arguments = json.loads((folder / "flasher_args.json").read_bytes())
    for offset, name in arguments["flash_files"].items():
        source = Path(os.path.normpath(folder / name))
        # A project may flash a file from its own tree.
        new_name = name if source.is_relative_to(folder) else f"{offset}-{source.name}"
        arguments["flash_files"][offset] = new_name
        for entry in arguments.values():
            if isinstance(entry, dict) and entry.get("file") == name:
                entry["file"] = new_name
        (staging / new_name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, staging / new_name)
    (staging / "flasher_args.json").write_text(json.dumps(arguments))
    target.parent.mkdir(parents=True, exist_ok=True)
    if not target.is_dir():
        staging.rename(target)


def _work_lock(work: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(work.with_suffix(".lock"))


def _prune(cache: Path, keep: Path) -> None:
    def oldest(folder: Path, kept: int) -> list[Path]:
        return sorted(filter(Path.is_dir, folder.iterdir()), key=lambda path: path.stat().st_mtime)[:-kept]

    keep.touch()
    for image in oldest(cache / "images", KEPT_IMAGES):
        shutil.rmtree(image, ignore_errors=True)
    for work in oldest(cache / "work", _KEPT_WORK_FOLDERS):
        try:
            with _work_lock(work).acquire(timeout=0):
                shutil.rmtree(work, ignore_errors=True)
        except filelock.Timeout:
            continue

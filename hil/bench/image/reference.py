"""Builds the reference firmware. All its inputs are known, so its images are cached by their content."""

import os
from pathlib import Path

import yaml
from packaging.specifiers import SpecifierSet

from hil import data
from hil.bench.image import cache
from hil.bench.image.builder import BuildJob, Tool
from hil.bench.image.esp_idf import ARGUMENTS, overlays, run_idf
from hil.bench.image.idf_install import revision
from hil.bench.image.reader import read_json
from hil.bench.image.source_copy import digest, source_files
from hil.bench.options import BenchOptions, Progress
from hil.errors import BenchError, ConfigError

_LEFT_BY_BUILDS = {"managed_components", "dependencies.lock", "sdkconfig", "sdkconfig.old"}


def firmware_names() -> list[str]:
    return sorted(path.parent.name for path in data.FIRMWARE.glob("*/CMakeLists.txt"))


def needed_idf(firmware: str, idf: Tool) -> str | None:
    """The versions that its manifest asks for, if this ESP-IDF is not one of them."""
    manifest = yaml.safe_load((data.FIRMWARE / firmware / "main" / "idf_component.yml").read_bytes())
    versions = str(manifest["dependencies"]["idf"])
    return versions if idf.version and idf.version not in SpecifierSet(versions) else None


def check_choice(options: BenchOptions) -> None:
    if options.firmware not in (names := firmware_names()):
        raise ConfigError(f"--mcp-firmware: no firmware {options.firmware!r}. Use: {', '.join(names)}.")
    overlays(data.FIRMWARE / options.firmware, options)


def build_reference(options: BenchOptions, idf: Tool, progress: Progress) -> Path:
    name = options.firmware
    if versions := needed_idf(name, idf):
        raise BenchError(
            f"The reference firmware {name} needs ESP-IDF {versions}, and this is {idf.version}.",
            "Install such a version and source its export.sh, or test your own firmware with --app-path.",
        )
    applied = overlays(data.FIRMWARE / name, options)
    sources = [
        path
        for path in source_files(data.FIRMWARE)
        if path.is_file() and _LEFT_BY_BUILDS.isdisjoint(path.relative_to(data.FIRMWARE).parts)
    ]
    contents = [[path.relative_to(data.FIRMWARE).as_posix() for path in sources], digest(*sources)]
    key = cache.key(
        name, options.chip, applied, revision(idf), os.environ.get("SDKCONFIG_DEFAULTS"), contents
    )
    with cache.work_folder(key, progress) as work:
        if folder := cache.kept(key):
            progress(f"Using the cached build of {name} for {options.chip}")
            return folder
        progress(f"Building {name} for {options.chip}; the first build takes minutes")
        cache.copy_files(sources, data.FIRMWARE, work / "firmware")
        project = work / "firmware" / name
        build = run_idf(BuildJob(project, options, idf, work, progress), project, applied)
        names = [ARGUMENTS, "config/sdkconfig.json", *read_json(build / ARGUMENTS)["flash_files"].values()]
        return cache.keep(key, build, [*(build / each for each in names), *build.glob("*.elf")], work)

"""The folder in which firmware is built and kept."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
import platformdirs

from hil.bench.image.builder import MAX_BUILD_SECONDS
from hil.bench.options import Progress
from hil.errors import BenchError

_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n"
_KEPT_IMAGES = 50
_KEPT_WORK_FOLDERS = 10


def cache_folder() -> Path:
    chosen = os.environ.get("MCP_HIL_CACHE")
    return Path(chosen).expanduser().resolve() if chosen else platformdirs.user_cache_path("pytest-mcp-hil")


def key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


@contextlib.contextmanager
def work_folder(name: str, progress: Progress) -> Iterator[Path]:
    """A folder to build in, which no other run uses meanwhile."""
    work = cache_folder() / "work" / name
    lock = _lock(work)
    try:
        for folder in (work.parent, cache_folder() / "images"):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "CACHEDIR.TAG").write_bytes(_TAG)  # no source, should the cache lie in a project
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            progress("Waiting for another run that is building the same firmware")
            lock.acquire(timeout=MAX_BUILD_SECONDS)
        work.mkdir(exist_ok=True)
        work.touch()
        yield work
    except filelock.Timeout:
        raise BenchError(
            "Another run has been building this firmware for an hour.", "End that run."
        ) from None
    except OSError as error:
        raise BenchError(
            f"The firmware could not be built in {cache_folder()}: {error}",
            "Check the permissions and the free space, or set MCP_HIL_CACHE to another folder.",
        ) from None
    finally:
        lock.release()


def kept(name: str) -> Path | None:
    folder = cache_folder() / "images" / name
    if not folder.is_dir():
        return None
    folder.touch()
    return folder


def keep(name: str, build: Path, files: Iterable[Path], work: Path) -> Path:
    """Copy files of a build to where no later build changes them."""
    staging, folder = work / "image", cache_folder() / "images" / name
    shutil.rmtree(staging, ignore_errors=True)
    copy_files(files, build, staging)
    if not kept(name):
        staging.rename(folder)
    _prune(keep=work)
    return folder


def copy_files(files: Iterable[Path], source: Path, target: Path) -> None:
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _lock(work: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(work.with_suffix(".lock"))


def _prune(keep: Path) -> None:
    def oldest(folder: Path, count: int) -> list[Path]:
        return sorted(filter(Path.is_dir, folder.iterdir()), key=lambda path: path.stat().st_mtime)[:-count]

    for image in oldest(cache_folder() / "images", _KEPT_IMAGES):
        shutil.rmtree(image, ignore_errors=True)
    for work in set(oldest(keep.parent, _KEPT_WORK_FOLDERS)) - {keep}:
        with contextlib.suppress(filelock.Timeout), _lock(work).acquire(timeout=0):
            shutil.rmtree(work, ignore_errors=True)

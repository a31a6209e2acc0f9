"""Keeps a copy of a project to build in, since ESP-IDF and PlatformIO write into the project's folder."""

import contextlib
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from hil.bench.source_paths import copy_root

# A folder with one of these is a build, a Python environment, a cache, one of our reports or ESP-IDF itself.
_MARKERS = ("CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG", "results.json", "console.log", "flash.log")
_LOCK_FILE = "dependencies.lock"


def source_files(folder: Path) -> Iterator[Path]:
    """The files in a project, and as single entries its links and the folders that hold no sources."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink() and _holds_sources(path):
            yield from source_files(path)
        else:
            yield path


def _holds_sources(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in ("node_modules", "__pycache__"):
        return False
    if not os.access(folder, os.R_OK | os.X_OK) or (folder / "tools" / "idf.py").exists():
        return False
    return (folder / "CMakeLists.txt").exists() or not any((folder / name).exists() for name in _MARKERS)


def digest(*files: Path) -> str:
    total = hashlib.sha256()
    for path in files:
        total.update(hashlib.sha256(path.read_bytes()).digest())
    return total.hexdigest()


def update_copy(project: Path, work: Path, *, fetched: Sequence[str], left_out: Sequence[str] = ()) -> Path:
    """Bring the copy up to date and return it. Files that did not change keep their times.

    `fetched` are folders that the tool fills with dependencies. It may change the copy of one, so that is
    replaced only as a whole, when the user's own has changed.
    """
    copy = _link_surroundings(project, work)
    record = work / "copied.json"
    before = json.loads(record.read_bytes()) if record.exists() else {}
    skipped = [project / name for name in (*fetched, *left_out, ".git")]
    now = {}
    for path in source_files(project):
        if not any(map(path.is_relative_to, skipped)):
            now[path.relative_to(project).as_posix()] = digest(path) if _is_readable_file(path) else "link"
    for name in fetched:
        if (project / name).is_dir():
            now[name] = digest(*sorted(filter(Path.is_file, (project / name).rglob("*"))))
    # The tool rewrites its lock file, and the user's must win again each time.
    changed = {name for name in {*before, *now} if before.get(name) != now.get(name) or _LOCK_FILE in name}
    # Should this be interrupted, the next run does all of it again.
    record.write_text(json.dumps({**before, **dict.fromkeys(changed, "unfinished")}), encoding="utf-8")
    for name in sorted(changed):
        _remove(copy, name)
    for name in sorted(changed & now.keys()):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        if name in fetched:
            shutil.copytree(project / name, copy / name, symlinks=True)
        elif now[name] == "link":
            _link(copy / name, project / name)
        else:
            shutil.copyfile(project / name, copy / name)
            (copy / name).chmod((project / name).stat().st_mode | 0o200)
    record.write_text(json.dumps(now), encoding="utf-8")
    return copy


def _is_readable_file(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)


def _link_surroundings(project: Path, work: Path) -> Path:
    """Rebuild the folders above the project out of links, so that paths such as ../components lead on."""
    copy = copy_root(work, project)
    for folder, child in zip(reversed(project.parents), project.parts[1:], strict=True):
        copy.mkdir(parents=True, exist_ok=True)
        _copy_repository(folder, copy)
        with contextlib.suppress(PermissionError):
            for name in set(os.listdir(folder)) - set(os.listdir(copy)) - {child}:
                _link(copy / name, folder / name)
        copy /= child
    copy.mkdir(exist_ok=True)
    _copy_repository(project, copy)
    return copy


def _copy_repository(folder: Path, copy: Path) -> None:
    """Builds ask git for a version, and git would rewrite the user's index while it answers."""
    _remove(copy, ".git")
    if os.path.isfile(folder / ".git"):
        shutil.copyfile(folder / ".git", copy / ".git")
    elif os.access(folder / ".git", os.R_OK):
        (copy / ".git").mkdir()
        for path in (folder / ".git").iterdir():
            if _is_readable_file(path):
                shutil.copyfile(path, copy / ".git" / path.name)
            else:
                _link(copy / ".git" / path.name, path)


def _link(link: Path, target: Path) -> None:
    if sys.platform != "win32":
        link.symlink_to(target)
    elif target.is_dir():  # symbolic links need a privilege there
        import _winapi

        _winapi.CreateJunction(str(target), str(link))
    else:
        with contextlib.suppress(OSError):
            link.hardlink_to(target)


def _remove(copy: Path, name: str) -> None:
    """Never through a link, which leads to the user's own files."""
    path = copy / name
    if path.parent.resolve() != copy.resolve() / Path(name).parent:
        return
    if path.is_dir() and path.resolve() == path.parent.resolve() / path.name:
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()

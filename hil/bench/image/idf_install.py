"""Finds ESP-IDF: the one that this shell is set up for, or else one that its installers have recorded."""

import contextlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hil.bench.image.builder import Tool
from hil.bench.toolchains import idf_tools_folder
from hil.errors import BenchError

_PYTHON = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"


@dataclass(frozen=True)
class _Installation:
    root: Path
    python: Path
    exporter: tuple[str, ...]  # a command that prints its variables as NAME=VALUE
    selected: bool = False


def find_idf() -> Tool | None:
    root = Path(os.environ["IDF_PATH"]).resolve() if os.environ.get("IDF_PATH") else None
    if command := _exported_command(root):
        return Tool(command, _version(root or Path(command[-1]).resolve().parents[1]))
    installed = [
        each for each in _installations(root) if _script(each.root).is_file() and each.python.is_file()
    ]
    if not installed:
        return None
    chosen = max(
        installed,
        key=lambda each: (
            each.root == root,
            each.selected,
            [*map(int, re.findall(r"\d+", _version(each.root)))],
        ),
    )
    return Tool((str(chosen.python), str(_script(chosen.root))), _version(chosen.root), _variables(chosen))


def revision(idf: Tool) -> list[str]:
    """Changes when this installation is moved to another version or commit."""
    root = Path(idf.command[-1]).resolve().parents[1]
    parts = [*idf.command, idf.version]
    with contextlib.suppress(BenchError):
        if (root / ".git").exists():
            parts.append(Tool(("git",)).ask("-C", str(root), "rev-parse", "HEAD"))
    return parts


def _script(root: Path) -> Path:
    return root / "tools" / "idf.py"


def _version(root: Path) -> str:
    try:
        text = (root / "tools" / "cmake" / "version.cmake").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
    return ".".join(re.findall(r"set\(IDF_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)\)", text))


def _exported_command(root: Path | None) -> tuple[str, ...] | None:
    script = shutil.which("idf.py")
    if root and (environment := os.environ.get("IDF_PYTHON_ENV_PATH")) and _script(root).is_file():
        # idf.py starts whichever python is first on PATH, and that may be the one that runs the tests.
        python = Path(environment, _PYTHON)
        if python.is_file() and (script is None or Path(script).resolve() == _script(root)):
            return str(python), str(_script(root))
    return (script,) if script else None


def _installations(named: Path | None) -> Iterator[_Installation]:
    tools = idf_tools_folder()
    # The ESP-IDF Installation Manager.
    for folder in (
        tools,
        tools / "tools",
        *([Path("C:/Espressif/tools")] if sys.platform == "win32" else []),
    ):
        record = _read_record(folder / "eim_idf.json")
        for entry in record.get("idfInstalled") or []:
            with contextlib.suppress(KeyError, TypeError):
                script = entry["activationScript"]
                shell = (
                    ("powershell", "-ExecutionPolicy", "Bypass", "-File")
                    if script.endswith(".ps1")
                    else ("bash",)
                )
                found = _Installation(
                    Path(entry["path"]).resolve(), Path(entry["python"]), (*shell, script, "-e")
                )
                yield replace(found, selected=entry["id"] == record.get("idfSelectedId"))
    # install.sh and install.bat.
    roots = [named] if named else []
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        roots += [
            Path(each["path"]).resolve()
            for each in _read_record(tools / "idf-env.json")["idfInstalled"].values()
        ]
    for root in roots:
        release = _version(root).rpartition(".")[0]
        for python in sorted(tools.glob(f"python_env/idf{release}_py*_env/{_PYTHON}")):
            exporter = (str(python), str(root / "tools" / "idf_tools.py"), "export", "--format", "key-value")
            yield _Installation(root, python, exporter)


def _read_record(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (OSError, ValueError, TypeError):
        return {}


def _variables(idf: _Installation) -> dict[str, str]:
    variables = {"IDF_PATH": str(idf.root), "IDF_PYTHON_ENV_PATH": str(idf.python.parents[1])}
    program, *arguments = idf.exporter
    try:
        printed = Tool((program,), environment=variables).ask(*arguments)
    except BenchError as error:
        raise BenchError(
            f"The ESP-IDF in {idf.root} cannot be set up. {error.problem}",
            "Run its installer again, or set up another ESP-IDF in this shell.",
        ) from None
    variables.update(re.findall(r"^(\w+)=(.*?)\r?$", printed, re.MULTILINE))
    added = [
        part for part in variables.get("PATH", "").split(os.pathsep) if part not in ("", "$PATH", "%PATH%")
    ]
    return {**variables, "PATH": os.pathsep.join([str(idf.python.parent), *added, *os.get_exec_path()])}

"""Running the packaged suites from any folder, for `mcp-hil run`.

As a plugin, this makes `suites/...` mean the packaged suites, in arguments and in the output.
It is imported before pytest starts, hence PYTEST_DONT_REWRITE.
"""

import importlib
import sys
from collections.abc import Generator, Sequence
from pathlib import Path

import pytest

from hil.data import ROOT, SUITES

PACKAGED_INI = SUITES / "packaged.ini"


def run_packaged(arguments: list[str], plugins: Sequence[object] = ()) -> int:
    # Named with -p, so that xdist's workers load it too.
    fixed = ["-c", str(PACKAGED_INI), f"--rootdir={ROOT}", "-p", "no:cacheprovider", "-p", __name__]
    return int(pytest.main([*fixed, *arguments], plugins))


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    paths = config.getoption("file_or_dir") or ["suites"]
    config.args = [str(ROOT / path) if _is_packaged(path) else path for path in paths]
    if all(map(_is_packaged, paths)):
        # The checks word their own findings. With no bytecode written, rewriting costs seconds a run.
        sys.meta_path[:] = [finder for finder in sys.meta_path if not hasattr(finder, "mark_rewrite")]
    return (yield)


def pytest_configure() -> None:
    # The suites import each other as `suites`, but a wheel carries them as `hil.suites`.
    if (ROOT / "__init__.py").exists():
        sys.modules["suites"] = importlib.import_module("hil.suites")


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
        terminal.startpath = ROOT
    # pytest has no hook for how the short summary and -v name a test.
    vars(session.config)["cwd_relative_nodeid"] = lambda name: name


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    """pytest gives no name to a file outside its rootdir. The user's are named from the current folder."""
    if module_path.is_relative_to(SUITES):
        return None
    here = parent.config.invocation_params.dir
    name = module_path.relative_to(here) if module_path.is_relative_to(here) else module_path
    return pytest.Module.from_parent(parent, path=module_path, nodeid=name.as_posix())


def _is_packaged(argument: str) -> bool:
    return argument.partition("/")[0] == "suites" and (ROOT / argument.partition("::")[0]).exists()

"""The package as users get it."""

import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from hil.data import ROOT
from tests.support.runs import clean_environment
from tests.support.sampling import EVERYTHING

pytestmark = pytest.mark.slow

# Every suite, with less of the two that take longest. tests/fuzz and tests/perf run those whole.
BRIEFLY = ["--mcp-fuzz-budget=300", "-k", "not test_perf.py or boot"]


def call(*command, cwd=None):
    return subprocess.run(
        command, cwd=cwd, env=clean_environment(), capture_output=True, text=True, timeout=600
    )


def install(tmp_path, source):
    """Into a new environment that borrows the dependencies, but not the checkout, from this one."""
    home = tmp_path / "venv"
    venv.create(home)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    done = call(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", source)
    assert done.returncode == 0, done.stderr
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "empty").mkdir()
    return home / "bin/mcp-hil", packages


def test_from_a_wheel(tmp_path):
    assert call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT).returncode == 0
    command, packages = install(tmp_path, next(tmp_path.glob("*.whl")))
    before = sorted(packages.rglob("*"))
    assert [path.name for path in packages.iterdir() if path.suffix == ""] == ["hil"]
    assert (packages / "hil/firmware/mcp_server/CMakeLists.txt").exists()

    passing = call(command, "run", *([] if EVERYTHING else BRIEFLY), cwd=tmp_path / "empty")
    assert passing.returncode == 0, passing.stdout + passing.stderr
    assert (tmp_path / "empty/mcp-report/results.json").exists()
    assert [path.name for path in (tmp_path / "empty").iterdir()] == ["mcp-report"]
    assert ("warning" in passing.stdout.lower(), passing.stderr) == (False, ""), passing.stdout

    fault = "--mcp-sim-fault=panic-on-first-ping-with-empty-id"
    failing = call(command, "run", "-rf", fault, "suites/protocol/server/test_ids.py", cwd=tmp_path / "empty")
    assert "\nFAILED suites/protocol/server/test_ids.py::" in failing.stdout, failing.stdout
    rerun = shlex.split(
        next(line for line in failing.stdout.splitlines() if line.lstrip().startswith("rerun "))
    )
    assert rerun[1] == "mcp-hil"
    again = call(command, *rerun[2:], cwd=tmp_path / "empty")
    assert (again.returncode, "collected 1 item" in again.stdout) == (1, True), again.stdout + again.stderr
    assert sorted(packages.rglob("*")) == before


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_from_a_git_url(tmp_path):
    command, _ = install(tmp_path, f"git+{ROOT.as_uri()}")
    done = call(command, "run", "suites/protocol/server/test_ping.py", cwd=tmp_path / "empty")
    assert done.returncode == 0, done.stdout + done.stderr

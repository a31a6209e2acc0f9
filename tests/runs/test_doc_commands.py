"""Each page's commands that need no hardware, run in order in a copy of the checkout.

The simulator stands in for the device at the docs' example address. A comment tells what to expect: "fails"
means exit code 1, "exit 1 on" allows it, and "serves" means that the command runs until it is stopped.
"""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from hil.data import ROOT
from tests.runs.test_docs import PAGES, blocks
from tests.support.peers import free_port, serving, simulator
from tests.support.runs import run_command
from tests.support.sampling import EVERYTHING

pytestmark = pytest.mark.slow

EXAMPLE_DEVICE = "192.168.1.100"
OURS = ("pytest", "mcp-hil")
# A little of each suite, where a command has no -k or budget of its own. Other tests run them whole.
BRIEF = "-k 'test_tool_list.py or test_handshake.py or test_manager.py'"
BRIEF_FUZZ_OR_PERF = "--mcp-fuzz-budget=600 -k 'test_fuzz.py or (timing and methods)'"
NEEDS_HARDWARE = re.compile(
    r"--target|--port[= ]/dev|--mcp-bench|--mcp-qemu|--mcp-listen|--mcp-endpoint|\bdoctor\b"
)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith(OURS) and not NEEDS_HARDWARE.search(line)]


def on_loopback(line, device):
    line = line.replace(EXAMPLE_DEVICE, device).replace("--mcp-fuzz-budget 10m", "--mcp-fuzz-budget 3s")
    words = shlex.split(line.replace("--mcp-url=", "--mcp-url "), comments=True)
    if "--mcp-url" in words:
        assert device in words[words.index("--mcp-url") + 1], f"Use {EXAMPLE_DEVICE} as the example address."
    return [*map(os.path.expandvars, words)]


def serve_briefly(command):
    port = free_port()
    command[command.index("--port") + 1] = str(port)
    with serving([Path(sys.executable).with_name(command[0]), *command[1:]], port, ""):
        pass


@pytest.fixture
def checkout(tmp_path):
    for name in ("conftest.py", "pytest.ini"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_do_what_the_page_says(page, checkout, monkeypatch):
    monkeypatch.setenv("TOKEN", "example-token")
    with simulator() as url:
        for line in commands(page):
            command, comment = on_loopback(line, urlsplit(url).netloc), line.partition(" # ")[2]
            if "serves" in comment:
                serve_briefly(command)
                continue
            (checkout / "suites").unlink(missing_ok=True)
            if command[0] == "pytest":  # mcp-hil brings its own, and would find them twice
                (checkout / "suites").symlink_to(ROOT / "suites")
            brief = BRIEF_FUZZ_OR_PERF if re.search("-m (fuzz|perf)|replay", line) else BRIEF
            run = run_command(*command, cwd=checkout, env={"PYTEST_ADDOPTS": "" if EVERYTHING else brief})
            expected = {0, 1} if "exit 1 on" in comment else {1} if "fails" in comment else {0}
            assert run.code in expected, f"{line}\n{run.output}"

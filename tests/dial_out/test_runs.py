"""Whole runs on the simulator as it dials out."""

import contextlib
import json
import re
import shlex
import socket
import subprocess
import sys
import time
import tomllib

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.runs import run_pytest, start_pytest
from tests.support.sampling import EVERYTHING

WAYS = ["websocket", "xiaozhi-mqtt", "xiaozhi-websocket"]
SERVER = "suites/protocol/server"
SOME = [f"{SERVER}/test_{name}.py" for name in ("ids", "malformed", "prompts", "tool_list")]
SIMULATOR = [sys.executable, "-m", "hil.sim"]
CRASH = ["--fault=panic-on-first-ping-with-empty-id"]
QUICK = ["--mcp-revision=2025-11-25", "--mcp-timeout=5"]


def commanded(way):
    command = shlex.join([*SIMULATOR, "--dial", way, "{url}"])
    return ["--mcp-listen=127.0.0.1:0", f"--mcp-transport={way}", f"--mcp-command={command}"]


def printed_url(background):
    deadline = time.monotonic() + 60
    while not (url := re.search(r"URL[\w ]*: (\S+)\n", background.output)):
        assert time.monotonic() < deadline, background.output
        time.sleep(0.05)
    return url[1]


def run_without_a_console(tmp_path, way, faults, *arguments):
    listening = ["--mcp-listen=127.0.0.1:0", f"--mcp-transport={way}", *QUICK]
    with start_pytest(tmp_path, *arguments, *listening) as background, contextlib.ExitStack() as held:
        command = [*SIMULATOR, "--exit-on-eof", "--dial", way, printed_url(background), *faults]
        held.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL))
        return background.finish()


@pytest.mark.parametrize("way", WAYS)
def test_the_clean_simulator_is_green(tmp_path, way):
    checks = ["-m", "conformance"] if EVERYTHING else SOME
    run = run_pytest(tmp_path, *checks, *commanded(way), *QUICK, "--mcp-profile=simulator")
    assert run.code == 0, run.output
    assert len(run.outcomes("passed")) >= 50
    assert run.output.count("The device dialled") == 1
    assert ("talk button" in run.output) == (way == "xiaozhi-websocket")


@pytest.mark.parametrize("way", WAYS[:2])
def test_a_crash_is_found_by_the_new_dial_alone(tmp_path, way):
    run = run_without_a_console(tmp_path, way, CRASH, f"{SERVER}/test_ids.py", "-k", "empty")
    assert (run.code, run.broken()) == (1, {"robustness.no-crash"}), run.output
    assert "dialled anew" in run.output


def serve_until_hung_up(url):
    """It closes the WebSocket at a message of over 2000 bytes."""
    with contextlib.suppress(ConnectionClosed), connect(url, max_size=2000, proxy=None) as link:
        serve(link)


def serve(link):
    greeting = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "serverInfo": {"name": "a", "version": "1"},
    }
    for request in map(json.loads, link):
        if request["method"] == "reboot":
            return
        if "id" in request:
            result = greeting if request["method"] == "initialize" else {}
            link.send(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}))


def test_hanging_up_and_dialling_again_after_the_deadline_is_no_failure(tmp_path):
    options = ["--mcp-listen=127.0.0.1:0", "--mcp-revision=2025-11-25", "--mcp-timeout=3"]
    with start_pytest(tmp_path, "suites/transports/test_sizes.py", *options) as background:
        serve_until_hung_up(url := printed_url(background))
        time.sleep(3.5)
        serve_until_hung_up(url)
        run = background.finish()
    assert (run.code, run.broken()) == (0, set()), run.output
    assert "transport.recovers" in {each.requirement for each in run.outcomes("passed")}


def test_the_fuzzer_finds_a_crash_and_shrinks_it(tmp_path):
    options = ["--mcp-transport=xiaozhi-mqtt", "--mcp-sim-fault=stack-overflow-on-deep-nesting", *QUICK]
    run = run_pytest(tmp_path, "suites/protocol/fuzz", "--mcp-fuzz-budget=200", *options)
    [saved] = (run.folder / "corpus").glob("*.toml")
    assert (run.code, run.broken()) == (1, {"fuzz.no-crash"}), run.output
    [step] = tomllib.loads(saved.read_text())["steps"]
    assert len(step["text"]) < 300


def test_a_hidden_tool_is_not_called_and_the_profile_can_reboot(tmp_path):
    test, profile = tmp_path / "test_own.py", tmp_path / "device.toml"
    profile.write_text('reboot_message = { type = "system", command = "reboot" }')
    test.write_text(
        "def test_hidden(mcp):\n"
        "    mcp.request('tools/call', {'name': 'self.reboot', 'arguments': {}})\n"
        "def test_reset(mcp, mcp_context):\n"
        "    before = mcp.transport.channel.restarts\n"
        "    mcp_context.reset()\n"
        "    assert mcp.tools() and mcp.transport.channel.restarts == before + 1\n"
    )
    run = run_without_a_console(tmp_path, "xiaozhi-mqtt", [], str(test), f"--mcp-profile={profile}")
    assert "1 failed" in run.output, run.output
    assert "to call it all the same, add --mcp-allow-tool=self.reboot" in run.output
    assert "reset" in [each.case for each in run.outcomes("passed")]


def test_a_crash_shows_the_request_that_caused_it_though_the_test_went_on(tmp_path):
    (test := tmp_path / "test_own.py").write_text(
        "import contextlib\n"
        "def test_it(mcp, mcp_connect):\n"
        "    with contextlib.suppress(Exception):\n"
        "        mcp.request('ping', id='')\n"
        "    mcp_connect().request('prompts/list')\n"
    )
    run = run_without_a_console(tmp_path, "xiaozhi-mqtt", CRASH, str(test))
    [crash] = [each for each in run.outcomes("failed") if each.broke == "robustness.no-crash"]
    assert [json.loads(text)["id"] for label, text in crash.traffic if label == "sent"] == [""], run.output


def test_a_reboot_that_outlasts_the_deadline_is_no_hang(tmp_path):
    (test := tmp_path / "test_own.py").write_text(
        "def test_it(mcp, mcp_context):\n"
        "    mcp.start('reboot')\n"
        "    health = mcp_context.device.health.assess(None, disturbed=True)\n"
        "    print('state:', health.state)\n"
    )
    options = ["--mcp-listen=127.0.0.1:0", "--mcp-revision=2025-11-25", "--mcp-timeout=1", "-s"]
    with start_pytest(tmp_path, str(test), *options) as background:
        with connect(url := printed_url(background), proxy=None) as link:
            serve(link)
            time.sleep(2.5)
            link.socket.shutdown(socket.SHUT_RDWR)
        serve_until_hung_up(url)
        assert "state: restarted" in background.finish().output

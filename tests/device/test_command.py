"""--mcp-command and --mcp-reset-command."""

import json
import shlex
import shutil
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import pytest

from hil.bench.network import Network
from hil.client.session import ClientSession
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.config.settings import read_settings
from hil.errors import BenchError, ConfigError, DeviceError, NoReply
from hil.text import MASK, SECRETS
from hil.transports import TRANSPORTS
from tests.bench.probing import eventually, is_running
from tests.support import host_firmware
from tests.support.host_firmware import LONGEST_NAME, Server
from tests.support.runs import run_pytest

SEGFAULT = "os.kill(os.getpid(), 11)"


def firmware(*arguments):
    return shlex.join(host_firmware.command(*arguments))


def overflow(device):
    endpoint = device.endpoints[device.primary]
    mcp = ClientSession(TRANSPORTS[device.primary], endpoint, Transcript(), ToolPolicy(["*"]))
    mcp.start("tools/call", {"name": "greet", "arguments": {"name": "x" * 99}})
    crashes = device.board.crashes(device.health.console.mark, wait=20)
    mcp.close()
    return crashes


@pytest.mark.parametrize(
    ("code", "kind", "cause"),
    [
        (SEGFAULT, "signal", "The command was ended by SIGSEGV."),
        ("os._exit(139)", "signal", "The command was ended by SIGSEGV."),
        ("os._exit(0)", "exit", "The command exited with status 0."),
        (
            "print('fw: a.c:7: put: Assertion `n < 40` failed.', end='', flush=True); os.abort()",
            "signal",
            "The command was ended by SIGABRT after: fw: a.c:7: put: Assertion `n < 40` failed.",
        ),
        (
            "print('/src/a.c:7:3: runtime error: signed integer overflow: 2147483647 + 1')",
            "sanitizer",
            "UndefinedBehaviorSanitizer: signed integer overflow at a.c:7",
        ),
    ],
    ids=["signal", "signal through a shell", "exit", "assertion", "a report that it survives"],
)
def test_an_end_or_a_report_is_a_crash_and_a_restart_recovers(device, code, kind, cause):
    dut = device(mcp_command=firmware("--port={port}", f"--on-overflow={code}"))
    assert [(crash.kind, crash.cause) for crash in overflow(dut)] == [(kind, cause)]
    mark = dut.board.console.mark()
    dut.board.recover()
    assert dut.answers()
    assert dut.board.crashes(mark) == []


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_real_sanitizer_report_gives_the_cause_and_the_first_stack(device, tmp_path):
    source = "#include <stdlib.h>\nint use(int *p) { return *p; }\n"
    (tmp_path / "a.c").write_text(source + "int main() { int *p = malloc(4); free(p); return use(p); }\n")
    if subprocess.run(["gcc", "-g", "-fsanitize=address", "a.c"], cwd=tmp_path).returncode:
        pytest.skip("needs libasan")
    with pytest.raises(DeviceError, match="crashed during boot") as error:
        device(mcp_command=f"{tmp_path}/a.out {{port}}")
    cause, *frames = str(error.value).splitlines()[1:]
    assert cause == "sanitizer: AddressSanitizer: heap-use-after-free"
    assert [frame.split()[0] for frame in frames[:2]] == ["use", "main"]
    assert not any("free" in frame.split()[0] for frame in frames)


@pytest.mark.parametrize("over", ["http", "stdio"])
def test_a_crash_is_fuzzed_and_its_input_shrunk(tmp_path, over):
    command = firmware("--port={port}", f"--over={over}", f"--on-overflow={SEGFAULT}")
    options = ["--mcp-transport=stdio"] * (over == "stdio") + ["--mcp-fuzz-budget=150", "--mcp-timeout=3"]
    corpus = tmp_path / "corpus"
    run = run_pytest(
        tmp_path, f"--mcp-command={command}", "suites/protocol/fuzz", f"--mcp-fuzz-corpus={corpus}", *options
    )
    (crash,) = [outcome for outcome in run.outcomes("failed") if "SIGSEGV" in outcome.model_dump_json()]
    assert (run.code, crash.broke or crash.requirement) == (1, "fuzz.no-crash"), run.output
    (saved,) = [tomllib.loads(file.read_text()) for file in corpus.iterdir()]
    (step,) = saved["steps"]
    assert len(json.loads(step["text"])["params"]["arguments"]["name"]) == LONGEST_NAME + 1


def test_on_stdio_an_exit_ends_the_wait_for_a_reply(device):
    command = firmware("--over=stdio", f"--on-overflow={SEGFAULT}")
    dut = device(mcp_command=command, mcp_transport=["stdio"])
    mcp = ClientSession(TRANSPORTS["stdio"], dut.endpoints["stdio"], Transcript(), ToolPolicy(["*"]))
    with pytest.raises(NoReply, match="the command ended"):
        mcp.request("tools/call", {"name": "greet", "arguments": {"name": "x" * 99}})
    mcp.close()
    dut.board.recover()
    assert dut.answers()


def test_on_stdio_what_goes_to_stderr_is_logged_and_is_no_message(device):
    dut = device(mcp_command=firmware("--over=stdio"), mcp_transport=["stdio"])
    heard = []
    dut.board.console.subscribe(heard.append)
    dut.board.console.write('\n{"jsonrpc":"2.0","id":"once","method":"ping"}\n')
    eventually(lambda: sum('"once"' in line for line in dut.board.console.lines()) == 2)
    assert sum(b'"once"' in line for line in heard) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other rules for binding")
@pytest.mark.parametrize("reuses", [True, False])
def test_the_port_changes_only_for_a_program_that_could_not_bind_it_again(device, reuses):
    dut = device(mcp_command=firmware("--port={port}", *["--no-reuse"] * (not reuses)))
    endpoint, before = dut.endpoints[dut.primary], dut.address
    assert dut.answers()
    dut.board.reset()
    assert dut.answers()
    assert (endpoint.url == before) == reuses


def test_a_printed_port_is_followed_through_restarts_and_a_printed_server_is_left_alone(device):
    with Server() as other:
        lines = [
            f"--say=MCP server at http://127.0.0.1:{other.port}/mcp",
            "--say=Listening on 0.0.0.0:%d/x/y",
        ]
        dut = device(mcp_command=firmware("--path=/x/y", *lines), mcp_header=["X-Key: hush-hush"])
        dut.board.reset()
        port = dut.board.console.lines()[-1].rpartition(":")[2]
        assert (dut.address, dut.answers()) == (f"http://127.0.0.1:{port}", True)
    assert device.said[-1].endswith("To skip the search: --mcp-endpoint /x/y")
    assert other.requests
    assert not [request for request in other.requests if b"hush" in request or b"initialize" not in request]


@pytest.mark.parametrize("says", [[], ["--say=Listening on port %d"]], ids=["silent", "printed"])
def test_a_path_alone_leaves_the_port_to_be_found(device, says):
    dut = device(mcp_command=firmware("--path=/x/y", *says), mcp_endpoint="/x/y")
    dut.board.reset()
    assert dut.answers()
    assert dut.endpoints[dut.primary].url.endswith("/x/y")


def test_a_command_that_cannot_start_twice_is_found_with_no_restart(device, tmp_path):
    once = f"mkdir {shlex.quote(str(tmp_path / 'ran'))} && exec {firmware('--say=port %d')}"
    dut = device(mcp_command=shlex.join(["sh", "-c", once]))
    assert dut.answers()
    with pytest.raises(BenchError, match="did not come back") as error:
        dut.board.recover()
    assert "SO_REUSEADDR" in error.value.next_step


def test_among_several_ports_of_a_command_only_the_printed_one_is_tried(device, tmp_path):
    script = f"""
import socket, sys
sys.path.insert(0, {str(Path(host_firmware.__file__).parent)!r})
from host_firmware import Server
debugger, server = socket.create_server(("127.0.0.1", 0)), Server()
print("bereit unter", server.port)
debugger.accept()
open({str(tmp_path / "halted")!r}, "w")
"""
    dut = device(mcp_command=shlex.join([sys.executable, "-IS", "-c", script]))
    assert dut.answers()
    assert not (tmp_path / "halted").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only the process group is ended")
def test_no_process_outlives_a_reset_or_a_killed_tester(tmp_path):
    pids = tmp_path / "pids"
    script = f"""
import threading
import time
from hil.bench import BenchOptions, open_board
options = BenchOptions(command={host_firmware.command(f"--daemon={pids}", "--say=up")!r})
boots = 1
board = open_board(options, lambda network: network.console.lines().count("up") == boots, print)
boots = 2
board.reset()
print(flush=True)
time.sleep(120)
"""
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", script], cwd=root, stdout=subprocess.PIPE) as tester:
        try:
            tester.stdout.readline()
            first, second = (line.split() for line in pids.read_text().splitlines())
            assert [is_running(pid) for pid in (*first, *second)] == [False, False, True, True]
        finally:
            tester.kill()
    eventually(lambda: not any(map(is_running, second)))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"mcp_command": "./no-such-firmware"}, BenchError, "was not found"),
        ({"mcp_command": firmware("--bad-option")}, BenchError, "(?s)ended before it served.*--bad-option"),
        ({"mcp_command": "fw 'open"}, ConfigError, "quote is not closed"),
        ({"mcp_command": "fw | tee log"}, ConfigError, "no shell"),
        ({"mcp_command": " "}, ConfigError, "empty"),
        ({"mcp_command": "fw", "port": "COM3"}, ConfigError, "--port does not go with --mcp-command"),
        ({"mcp_command": "fw {port}", "mcp_url": "localhost"}, ConfigError, "--mcp-endpoint /PATH"),
        ({"mcp_reset_command": "plug cycle"}, ConfigError, "--mcp-url"),
    ],
)
def test_a_command_that_cannot_work_says_why(device, options, error, words):
    with pytest.raises(error, match=words):
        device(**options)


def test_a_device_that_answers_later_than_the_boot_probe_comes_up(device, monkeypatch):
    monkeypatch.setattr("hil.device.endpoint_table._BOOT_PROBE_S", 0.1)
    with Server(refuses=lambda _: time.sleep(0.2)) as server:
        dut = device(mcp_url=f"127.0.0.1:{server.port}/mcp", mcp_reset_command="true")
        dut.board.reset()
        assert dut.endpoints[dut.primary].url.endswith(f":{server.port}/mcp")


def test_a_reset_command_brings_back_a_device_that_has_only_a_url(device, tmp_path):
    power = tmp_path / "was switched"
    hung = []
    with Server(refuses=lambda _: 503 if hung and not power.exists() else None) as server:
        url = f"127.0.0.1:{server.port}/mcp"
        dut = device(mcp_url=url, mcp_reset_command=shlex.join(["touch", str(power)]))
        assert (dut.board.can_reset, dut.board.has_console, power.exists()) == (True, False, False)
        hung.append(True)
        dut.board.recover()
        assert power.exists()
        with pytest.raises(BenchError, match="false failed with status 1"):
            device(mcp_url=url, mcp_reset_command="false").board.reset()


@pytest.mark.parametrize(
    "arguments",
    [
        "--wifi-password 'hush hush' -v",
        "--token='hush hush'",
        "'http://plug/cm?password=hush hush&cmnd=Power'",
        "'http://admin:hush hush@plug/cycle'",
        "-u 'admin:hush hush' plug",
    ],
)
def test_a_password_in_a_command_is_masked(arguments):
    read_settings({"--mcp-url": "localhost/mcp", "--mcp-reset-command": f"curl {arguments}"})
    assert SECRETS.mask(arguments) == arguments.replace("hush hush", MASK)


def test_a_command_is_not_sought_on_a_port_that_it_has_not_announced():
    announced = {"http": "http://127.0.0.1:4001/mcp", "websocket": "ws://127.0.0.1:4002/ws"}
    network = Network(host="127.0.0.1", only_port=4001, announced=announced)
    assert [network.reach(port)[1] for port in (80, 4001, 4002)] == [4001, 4001, 4002]


def test_a_boot_line_that_is_read_late_is_no_restart(device, monkeypatch):
    script = (
        f"echo 'rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)'; exec {firmware('--port={port}')}"
    )
    board = device(mcp_command=shlex.join(["sh", "-c", script])).board
    served, feed, probe = threading.Event(), board.feed.feed, board._probe
    monkeypatch.setattr(board, "_probe", lambda network: probe(network) and not served.set())
    monkeypatch.setattr(board.feed, "feed", lambda data: (served.wait(20), time.sleep(0.03), feed(data)))
    board.reset()
    assert board.crashes(board.console.mark(), wait=0.3) == []


def test_a_crash_on_the_first_handshake_is_not_laid_to_the_boot_alone(device):
    program = (
        "import os, socket, sys; server = socket.create_server(('127.0.0.1', int(sys.argv[1])))\n"
        "while not server.accept()[0].recv(9): pass\n"
        "os.abort()"
    )
    with pytest.raises(DeviceError, match="initialize request, which may be the cause"):
        device(mcp_command=shlex.join([sys.executable, "-c", program, "{port}"]))

"""Whole runs over each transport."""

import contextlib
import json
import os
import socketserver
import threading

import pytest

from hil.bench import BenchOptions, Board, BoardInfo, Network
from hil.bench.backends.process import ProcessBackend
from hil.data import ROOT
from tests.sim.rig import Simulator
from tests.support.official_transports import official_sse, official_stdio
from tests.support.runs import run_pytest
from tests.support.sampling import EVERYTHING, sample
from tests.support.scripted_http import http, minimal_mcp, scripted

pytestmark = pytest.mark.slow

PING = "suites/protocol/server/test_ping.py"
NEW_TRANSPORTS = ["http", "sse", "websocket", "uart", "stdio", "sdio"]
# The checks that a transport bears on. The official server gets the others over Streamable HTTP.
MESSAGES = [
    f"suites/protocol/server/test_{name}.py" for name in ("ids", "malformed", "progress", "tool_calls")
]
OF_A_TRANSPORT = ["-m", "conformance"] if EVERYTHING else ["suites/transports", *MESSAGES]


def transports_of(run):
    return {outcome.transport for outcome in run.outcomes("passed") if outcome.transport}


@pytest.fixture(scope="module")
def served():
    """What a running simulator's ready line says."""
    simulator = Simulator()
    yield dict(word.split("=") for word in simulator.expect("@hil ready").split()[2:])
    simulator.close()


@pytest.mark.parametrize("transport", sample(NEW_TRANSPORTS, 1))
def test_the_simulator_conforms(tmp_path, transport):
    run = run_pytest(tmp_path, "-m", "conformance", f"--mcp-transport={transport}", "--mcp-strict")
    assert (run.code, transports_of(run)) == (0, {transport}), run.output
    assert len(run.outcomes("passed")) > 150


@pytest.mark.parametrize(
    ("scheme", "transport", "options"),
    [
        ("http://", "sse", []),
        ("ws://", "websocket", []),
        ("", "websocket", ["--mcp-transport=websocket"]),
        ("http://", "http", ["--mcp-transport=http"]),
    ],
)
def test_a_url_gets_its_transport(tmp_path, served, scheme, transport, options):
    run = run_pytest(tmp_path, f"--mcp-url={scheme}127.0.0.1{served[transport]}", *options, PING)
    assert (run.code, transports_of(run)) == (0, {transport}), run.output


@pytest.mark.parametrize(
    ("named", "real"), [("streamable-http", "sse"), ("sse", "streamable-http"), ("http", "streamable-http")]
)
def test_the_wrong_transport_gets_the_name_of_the_right_one(tmp_path, served, named, real):
    run = run_pytest(tmp_path, f"--mcp-url=127.0.0.1{served[real]}", f"--mcp-transport={named}", PING)
    assert (run.code, f"Use --mcp-transport {real}." in run.output) == (10, True), run.output


def test_a_server_like_esp_service_is_tested_as_plain_http(tmp_path):
    def answer(message, _):
        if not message or "id" not in message:
            return http(b"", 500 if message else 405)
        response = minimal_mcp(message)
        return response.replace(b"2025-11-25", b"2024-11-05")

    with scripted(answer) as url:
        run = run_pytest(tmp_path, f"--mcp-url={url}", PING, "suites/transports/test_plain_http.py")
    assert (run.code, transports_of(run)) == (0, {"http"})
    assert run.broken() == {"plain.notification-accepted", "plain.origin-checked"}


def test_a_running_device_on_serial_ports_from_an_option_and_a_profile(tmp_path, served):
    (profile := tmp_path / "device.toml").write_text(f'[endpoints]\nsdio = "{served["sdio"]}@921600"\n')
    options = ["--mcp-transport=uart,sdio", "--mcp-endpoint", served["uart"], f"--mcp-profile={profile}"]
    run = run_pytest(tmp_path, *options, PING)
    assert (run.code, transports_of(run)) == (0, {"uart", "sdio"}), run.output


def test_a_silent_serial_port_is_bench_trouble(tmp_path):
    near, far = os.openpty()
    with open(near), open(far):
        options = ["--mcp-transport=uart", f"--mcp-endpoint={os.ttyname(far)}", "--mcp-timeout=0.3"]
        run = run_pytest(tmp_path, *options, PING)
    assert (run.code, "Check the wiring" in run.output) == (10, True), run.output


def test_a_crash_shows_on_the_console_that_stdio_shares(tmp_path):
    options = ["--mcp-transport=stdio", "--mcp-sim-fault=abort-on-ping-with-empty-id", "--mcp-timeout=2"]
    run = run_pytest(tmp_path, *options, "suites/protocol/server/test_ids.py")
    failed = [(outcome.case, outcome.broke) for outcome in run.outcomes("failed")]
    assert failed == [("reply_carries_the_request_id[empty]", "robustness.no-crash")], run.output


@contextlib.contextmanager
def line_server():
    """A minimal MCP server with one message a line, on a TCP port."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for message in map(json.loads, filter(bytes.strip, self.rfile)):
                self.wfile.write(minimal_mcp(message).partition(b"\r\n\r\n")[2] + b"\n" * ("id" in message))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_uart_at_a_pyserial_url(tmp_path):
    with line_server() as address:
        run = run_pytest(tmp_path, "--mcp-transport=uart", f"--mcp-endpoint=socket://{address}", PING)
    assert (run.code, transports_of(run)) == (0, {"uart"}), run.output


def with_entry_point(tmp_path, entry):
    (folder := tmp_path / "site/own-1.dist-info").mkdir(parents=True)
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: own\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[mcp_hil.transports]\n{entry}\n")
    return {"PYTHONPATH": os.pathsep.join(map(str, [folder.parent, ROOT / "tests/support"]))}


def test_a_transport_from_another_package(tmp_path):
    env = with_entry_point(tmp_path, "tcp = tcp_lines:TcpLines")
    with line_server() as address:
        run = run_pytest(tmp_path, f"--mcp-url=tcp://{address}", PING, env=env)
    assert (run.code, transports_of(run)) == (0, {"tcp"}), run.output


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("tcp = missing:Tcp", "does not load"),
        ("tcp = json:loads", "subclass"),
        ("a = tcp_lines:TcpLines", "name"),
    ],
)
def test_a_broken_transport_is_named(tmp_path, entry, message):
    run = run_pytest(tmp_path, PING, env=with_entry_point(tmp_path, entry))
    assert (run.code, message in run.output, "Traceback" in run.output) == (4, True, False), run.output


def test_the_official_server_over_sse(tmp_path):
    with official_sse() as url:
        run = run_pytest(tmp_path, *OF_A_TRANSPORT, f"--mcp-url={url}", "--mcp-allow-tool=*")
    assert (run.code, transports_of(run)) == (0, {"sse"}), run.output
    assert {name for name in run.broken() if name.startswith(("sse.", "transport."))} == {"sse.authenticated"}


def test_the_official_server_over_stdio(tmp_path):
    with official_stdio() as port:
        options = ["--mcp-transport=stdio", f"--mcp-endpoint={port}", "--mcp-allow-tool=*"]
        run = run_pytest(tmp_path, *OF_A_TRANSPORT, *options)
    assert transports_of(run) == {"stdio"}, run.output
    assert not any(name.startswith(("stdio.", "serial.", "transport.")) for name in run.broken()), run.output
    # Its one defect: a line that it cannot read gets no error.
    findings = [finding for outcome in run.outcomes("failed") for finding in outcome.findings]
    assert findings
    assert all("nothing came back" in finding for finding in findings), run.output


def test_stdio_on_the_console_of_a_running_device(tmp_path):
    with official_stdio() as port:
        run = run_pytest(tmp_path, "--mcp-transport=stdio", f"--port={port}", PING)
    assert (run.code, transports_of(run)) == (0, {"stdio"}), run.output


def test_a_flashed_board_needs_no_address_for_serial_transports():
    def echoes(network):
        network.console.write("hello\n")
        return network.console.expect("hello")

    class Cat(ProcessBackend):
        def command(self):
            return ["cat"]

    options = BenchOptions("esp32", guest_ports=(), boot_timeout=4)
    with contextlib.ExitStack() as resources:
        board = Board(Cat(BoardInfo("board"), Network()), options, echoes, resources)
        board.start()
        assert (board.network.host, board.console.lines()) == (None, ["hello"])

"""The built-in transport for JSON lines."""

import contextlib
import socket
import threading
import time

import pytest

from tests.support.host_firmware import Server, answer
from tests.support.peers import free_port
from tests.support.runs import run_pytest
from tests.support.suite_index import only


def test_protocol_and_framing_checks_run_over_tcp(tmp_path):
    with Server(path=None) as server:
        files = only("test_ping.py", "test_malformed.py", "test_framing.py")
        run = run_pytest(tmp_path, f"--mcp-url=tcp://127.0.0.1:{server.port}", *files)
    passed = {outcome.requirement for outcome in run.outcomes("passed") if outcome.transport == "tcp"}
    assert {"ping.empty-result", "transport.split-writes", "transport.recovers", "serial.crlf"} <= passed
    assert "jsonrpc.parse-error" in run.broken(), run.output  # it gives -32600 for broken JSON


@contextlib.contextmanager
def one_client_at_a_time(closes_its_port):
    """Others wait in the backlog, or find the port closed until a moment after the client has left."""
    address, is_over = ("127.0.0.1", free_port()), threading.Event()

    def serve(listener):
        while not is_over.is_set():
            listener.settimeout(0.1)
            with contextlib.suppress(OSError), listener.accept()[0] as client, client.makefile("rb") as lines:
                if closes_its_port:
                    listener.close()
                for line in lines:
                    if line.strip() and (reply := answer(line)):
                        client.sendall(reply + b"\n")
            if listener.fileno() < 0:
                time.sleep(0.02)
                listener = socket.create_server(address)
        listener.close()

    threading.Thread(target=serve, args=[socket.create_server(address)], daemon=True).start()
    try:
        yield f"--mcp-url=tcp://127.0.0.1:{address[1]}"
    finally:
        is_over.set()


@pytest.mark.slow
@pytest.mark.parametrize("closes_its_port", [False, True])
def test_a_device_with_one_client_at_a_time_is_not_failed_for_it(tmp_path, closes_its_port):
    options = ["suites/protocol/fuzz", "--mcp-fuzz-budget=100", "--mcp-timeout=1.5"]
    with one_client_at_a_time(closes_its_port) as url:
        run = run_pytest(tmp_path, url, "suites/protocol/server/test_cancellation.py", *options)
    assert run.outcomes("not-run") == [], run.output
    assert not run.broken() & {"lifecycle.initialize", "fuzz.answered", "fuzz.no-crash"}, run.output
    assert "cancellation.race" in {outcome.requirement for outcome in run.outcomes("passed")}

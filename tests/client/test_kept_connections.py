"""How many connections a device is seen to keep, and what follows from that."""

import contextlib
import json
import socket
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest

from hil.client.session import ClientSession
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.device.capacity import count_sockets
from hil.errors import NoReply
from hil.perf.operations import Operation
from hil.transports.base import Endpoint
from hil.transports.streamable_http import StreamableHttp
from suites.support.filling import send_together
from tests.client.test_session import talking_to
from tests.support.scripted_http import http, result


def keeping(sockets, seen=None):
    """A new connection takes the place of the oldest, as in ESP-IDF. The method `drop` gets no response."""
    held = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if seen is not None:
                seen.append(message["method"])
            if self.connection not in held:
                held.append(self.connection)
            while len(held) > sockets:
                with contextlib.suppress(OSError):
                    held.pop(0).shutdown(socket.SHUT_RDWR)
            self.close_connection = message["method"] == "drop"
            if not self.close_connection:
                self.wfile.write(http(result(message), Connection="keep-alive"))

    return served_by(Handler)


@contextlib.contextmanager
def served_by(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = Endpoint(f"http://127.0.0.1:{server.server_address[1]}/mcp", 10)
        try:
            with contextlib.closing(
                ClientSession(StreamableHttp, endpoint, Transcript(), ToolPolicy())
            ) as mcp:
                yield mcp
        finally:
            server.shutdown()


@pytest.mark.parametrize("sockets", [1, 3, 7])
def test_a_connection_that_the_device_closed_for_a_newer_one_is_not_counted(sockets):
    with keeping(sockets) as mcp:
        assert count_sockets(mcp, 7) == sockets


@pytest.mark.parametrize("closes_after_s", [0, 0.1])
def test_a_device_that_closes_each_one_unannounced_keeps_none(closes_after_s, monkeypatch):
    def answer(message, _):
        yield http(result(message), Connection="keep-alive")
        time.sleep(closes_after_s)

    def run_late(operation, caller, run=Operation.run):
        time.sleep(0.03)  # the closing then comes before the next request, or after it
        return run(operation, caller)

    monkeypatch.setattr(Operation, "run", run_late)
    with talking_to(answer) as mcp:
        assert count_sockets(mcp, 4) == 0


def test_no_request_is_sent_twice_once_the_device_has_kept_a_connection():
    seen = []
    with keeping(7, seen) as mcp:
        count_sockets(mcp, 1)
        mcp.request("ping")
        with pytest.raises(NoReply):
            mcp.request("drop")
    assert seen.count("drop") == 1


def test_no_request_is_sent_twice_because_its_connection_was_opened_ahead():
    seen = []
    with keeping(7, seen) as mcp:
        mcp.transport.client.connect_ahead()
        with pytest.raises(NoReply):
            mcp.request("drop")
    assert seen == ["drop"]


def sent_together(mcp, methods):
    """What is left for one at a time, and the most that were in flight."""
    sending, in_flight = (mcp.start(method) for method in methods), [0]

    def is_taken(sent):
        in_flight.append(len(mcp.transport.client.open_exchanges))
        return not mcp.reply_to(sent).is_error

    send_together(mcp, sending, is_taken)
    return len([mcp.reply_to(sent) for sent in sending]), max(in_flight)


@pytest.mark.parametrize(("shown", "left", "in_flight"), [(4, 0, 3), (0, 30, 0)])
def test_a_table_is_filled_on_the_sockets_that_the_device_has_shown_less_one(shown, left, in_flight):
    with keeping(shown or 1) as mcp:
        mcp.transport.endpoint.capacity.kept_sockets = shown
        assert sent_together(mcp, ["ping"] * 30) == (left, in_flight)
        assert mcp.transport.endpoint.observed.connections == (in_flight or 1)


def test_a_request_that_is_lost_beside_others_leaves_the_rest_to_go_one_at_a_time():
    with keeping(7) as mcp:
        count_sockets(mcp, 1)
        mcp.transport.endpoint.capacity.kept_sockets = 4
        assert sent_together(mcp, [*["ping"] * 5, "drop", *["ping"] * 10]) == (8, 3)
        assert not mcp.transcript.breaches


def test_one_reuse_that_works_by_chance_vouches_for_no_later_one():
    """The device closes unannounced, but a request that comes in time is still served."""
    served = iter([1, 1, 2])  # on each connection

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            for _ in range(next(served, 1)):
                self.handle_one_request()
            self.rfile.read(1)  # so that the closing always comes after the next request

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.wfile.write(http(result(message), Connection="keep-alive"))

    with served_by(Handler) as mcp:
        assert count_sockets(mcp, 4) == 0
        assert [mcp.request("ping").result for _ in range(3)] == [{}] * 3

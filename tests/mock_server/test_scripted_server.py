"""The scripted server against a client that sends what no client should."""

import contextlib
import json
import socket

import pytest

from hil.client.transcript import Transcript
from hil.mock_server.script import Script
from hil.mock_server.server import ScriptedServer

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")

HEADERS = b"Host: a\r\nAccept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}


def post(body, path=b"/mcp"):
    return b"POST %s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s" % (path, HEADERS, len(body), body)


def message(**members):
    return json.dumps({"jsonrpc": "2.0", **members}).encode()


def exchange(*requests):
    """The status of each, and the rules that they broke."""
    transcript, statuses = Transcript(), []
    with contextlib.closing(ScriptedServer("127.0.0.1", 0, "/mcp")) as server:
        server.begin(Script(session_id=None, from_silence=True), transcript)
        for request in requests:
            with socket.create_connection(("127.0.0.1", server.port), 10) as connection:
                connection.sendall(request)
                statuses.append(int(connection.makefile("rb").readline().split()[1]))
    return statuses, {rule.removeprefix("client.") for rule, _ in transcript.breaches}


INITIALIZE = post(message(id=1, method="initialize", params=HELLO))


@pytest.mark.parametrize(
    ("sent", "status", "broken"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400, {"valid-http"}),
        (post(b""), 400, {"valid-message"}),
        (post(b"[" * 5000), 400, {"valid-message"}),
        (post(message(id=2, method="ping") + b"\0"), 200, {"valid-message"}),
        (post(message(id=[2], method="tools/list")), 200, {"valid-message"}),
        (post(message(method="tools/list")), 202, {"valid-message"}),
        (post(message(id=2, method="tools/list", params={"cursor": [1]})), 200, {"params"}),
        (post(message(id=2, method="tools/list", params=None)), 200, {"params"}),
        (post(message(id=2, method="tools/list", params={"cursor": "2"})), 200, {"cursor-opaque"}),
        (post(message(id=2, method="tools/call", params={"name": "\ud800"})), 200, set()),
        (post(message(id="1", method="tools/list")), 200, set()),
        (post(message(id=1.0, method="tools/list")), 200, {"unique-ids"}),
        (post(b"[%s]" % message(id=2, method="ping")), 200, set()),
        (post(b"anything", b"/.well-known/elsewhere"), 404, set()),
    ],
    ids=range(14),
)
def test_what_follows_a_handshake_is_answered_and_judged(sent, status, broken):
    assert exchange(INITIALIZE, sent) == ([200, status], broken)


def test_a_ping_and_a_discovery_probe_may_come_first():
    early = [post(message(id=0, method="ping")), post(message(id=0, method="server/discover"))]
    assert exchange(*early, INITIALIZE) == ([200, 400, 200], set())

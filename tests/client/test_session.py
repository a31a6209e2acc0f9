"""The client against servers that answer in unusual, broken and hostile ways."""

import contextlib
import itertools
import json
import time

import pytest

from hil.client.session import ClientSession
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.errors import NoReply, SkipCheck
from hil.transports.base import Endpoint
from hil.transports.streamable_http import StreamableHttp
from tests.support.scripted_http import SSE_HEAD, http, minimal_mcp, result, scripted


@contextlib.contextmanager
def talking_to(answer, timeout=10, allow=()):
    with scripted(answer) as url:
        mcp = ClientSession(StreamableHttp, Endpoint(url, timeout), Transcript(), ToolPolicy(allow))
        with contextlib.closing(mcp):
            yield mcp


def event(message):
    return b"data: " + json.dumps(message).encode() + b"\n\n"


def broken(mcp):
    return [requirement for requirement, _ in mcp.transcript.breaches]


def test_a_reply_is_found_among_events():
    note = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}

    def answer(message, _):
        return SSE_HEAD + b"id: 1\ndata:\n\n: beat\n\n" + event(note) + event(result(message))

    with talking_to(answer) as mcp:
        assert mcp.request("ping").result == {}
        assert mcp.received(note["method"]) == [note]
        assert broken(mcp) == []


def test_a_stream_that_the_server_closes_early_is_resumed():
    asked = []

    def answer(message, headers):
        if headers["Last-Event-ID"] == "s1":
            return SSE_HEAD + event(result(asked[0]))
        asked.append(message)
        return SSE_HEAD + b"id: s1\nretry: 10\ndata:\n\n"

    with talking_to(answer) as mcp:
        assert mcp.request("ping").result == {}
        assert broken(mcp) == []


def test_a_wrong_id_is_recorded_once_and_stops_nothing():
    with talking_to(lambda *_: http(result({"id": 0}))) as mcp:
        assert [mcp.request("ping").result for _ in range(3)] == [{}] * 3
        assert [(b.requirement, b.count) for b in mcp.transcript.breaches.values()] == [
            ("jsonrpc.response-id", 3)
        ]


def test_an_error_page_is_not_judged_as_a_message():
    with talking_to(lambda *_: http({"error": "invalid_token"}, 401)) as mcp:
        with pytest.raises(NoReply, match=r"HTTP 401.*invalid_token"):
            mcp.request("ping")
        assert broken(mcp) == []


def test_a_late_reply_is_told_from_none():
    def answer(message, _):
        time.sleep(2.2)
        return http(result(message))

    with talking_to(answer, timeout=2) as mcp, pytest.raises(NoReply, match="later than the deadline"):
        mcp.request("ping")


def trickle():
    yield b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n"
    while True:
        time.sleep(0.05)
        yield b" "


@pytest.mark.parametrize(
    ("pieces", "timeout", "complaint"),
    [
        (trickle, 0.3, "never answered"),
        (lambda: itertools.chain([SSE_HEAD], itertools.repeat(b"data: " + b"x" * 65536)), 30, "4 MiB"),
        (lambda: itertools.chain([SSE_HEAD], itertools.repeat(b"event: x\n\n" * 999)), 30, "20000 events"),
        (lambda: itertools.chain([b"HTTP/1.1 200 OK\r\n\r\n"], itertools.repeat(b"[" * 65536)), 30, "4 MiB"),
        (
            lambda: itertools.chain([b"HTTP/1.1 200 OK\r\n"], itertools.repeat(b"A: b\r\n" * 999)),
            30,
            "invalid HTTP",
        ),
        (lambda: [b"\x1b[2Jnot http\r\n\r\n"], 30, "invalid HTTP"),
    ],
)
def test_an_endless_or_senseless_response_is_refused(pieces, timeout, complaint):
    with talking_to(lambda *_: pieces(), timeout) as mcp, pytest.raises(NoReply, match=complaint) as raised:
        mcp.request("ping")
    assert str(raised.value).isprintable()


def test_endless_pages_end_the_walk_but_keep_the_tools():
    def answer(message, _):
        if message.get("method") != "tools/list":
            return minimal_mcp(message)
        return http(
            result(message, {"tools": [{"name": "a", "inputSchema": {"type": "object"}}], "nextCursor": "x"})
        )

    with talking_to(answer) as mcp:
        mcp.initialize("2025-11-25")
        assert [tool["name"] for tool in mcp.tools()] == ["a"]
        assert broken(mcp) == ["pagination.ends"]


def test_a_tool_that_is_not_allowed_is_never_sent():
    tools = [{"name": "erase"}, {"name": "led.on"}, {"name": "look", "annotations": {"readOnlyHint": True}}]
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "erase"}}
    called = []

    def answer(message, _):
        if not isinstance(message, dict) or message["method"] == "tools/call":
            called.append(message and message["params"]["name"])
        return minimal_mcp(message, tools)

    with talking_to(answer, allow=["led.*"]) as mcp:
        mcp.initialize("2025-11-25")
        mcp.call_tool("look")
        mcp.call_tool("led.on")
        for attempt in (
            lambda: mcp.call_tool("erase"),
            lambda: mcp.call_tool("unlisted"),
            lambda: mcp.send([call]),
            lambda: mcp.send(b"junk" + json.dumps(call).encode()),
            lambda: mcp.transport.request("POST", json.dumps(call).encode()),
            lambda: mcp.transport.start_raw(b"POST /mcp HTTP/1.1\r\n\r\n" + json.dumps(call).encode()),
        ):
            with pytest.raises(SkipCheck, match=r"is not allowed|lists no tool"):
                attempt()
    assert called == ["look", "led.on"]

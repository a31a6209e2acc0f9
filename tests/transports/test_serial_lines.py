"""Conversations on a serial line, with a scripted device at its other end."""

import json
import threading

import pytest

from hil.client.session import ClientSession
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.errors import NoReply, SkipCheck
from hil.transports.base import Endpoint
from hil.transports.serial.line import Line
from hil.transports.stdio import Stdio

GREETING = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}


def encoded(request_id, **members):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, **members}).encode() + b"\n"


def failure(request_id=None):
    return encoded(request_id, error={"code": -32600, "message": "No"})


def plainly(text):
    message = json.loads(text)
    result = GREETING if message["method"] == "initialize" else {}
    return encoded(message["id"], result=result) if "id" in message else b""


class Bench:
    """`answer(line)` returns what the device prints for each line that it reads."""

    def __init__(self, answer, baud=115200):
        self.line = Line(self._read, baud)
        self.transcript = Transcript()
        self._answer, self._partial = answer, b""

    def open(self, timeout=5):
        return ClientSession(
            Stdio, Endpoint("console", timeout, line=self.line), self.transcript, ToolPolicy()
        )

    def _read(self, data):
        *lines, self._partial = (self._partial + data).split(b"\n")
        for text in filter(None, lines):
            self.line.feed(self._answer(text))


def test_echoes_and_logs_are_no_messages():
    bench = Bench(lambda text: text + b"\r\nI (5) mcp: got " + text + b"\nD (6) " + plainly(text) * 2)
    mcp = bench.open()
    assert [mcp.request("ping").result for _ in range(3)] == [{}] * 3
    assert (mcp.received("ping"), bench.transcript.breaches) == ([], {})


def test_a_reply_goes_to_the_conversation_that_asked():
    bench = Bench(plainly)
    first, second = bench.open(), bench.open()
    sent = first.start("ping", id="first")
    assert (second.request("ping", id="second").id, first.reply_to(sent).id) == ("second", "first")
    assert not bench.transcript.breaches


def test_a_late_reply_does_not_reach_the_next_conversation():
    bench = Bench(lambda text: b"" if b"slow" in text else plainly(text))
    first = bench.open()
    first.start("ping", id="slow")
    first.close()
    second = bench.open()
    bench.line.feed(encoded("slow", result={}))
    assert second.request("ping", id="next").id == "next"
    assert not bench.transcript.breaches


@pytest.mark.parametrize("payload", [b"junk", encoded(7, method="ping", params={"a": "x" * 5000})[:-1]])
def test_errors_without_an_id_belong_to_what_provoked_them(payload):
    bench = Bench(lambda text: failure() * 3 if text == payload else plainly(text))
    sent = bench.open().probe(payload)
    assert (len(sent.replies), sent.refused, bench.transcript.breaches) == (3, True, {})


def test_a_newline_in_a_payload_does_not_split_it():
    assert Bench(plainly).open().probe(b'{"jsonrpc":"2.0",\n"id":4,"method":"ping"}').replies[0].id == 4


def test_the_deadline_allows_for_the_bytes_on_the_line():
    def answer(text):
        if b"big" not in text:
            return plainly(text)
        reply = encoded("big", result={"a": "x" * 20_000})  # 21 s at 9600 baud
        threading.Timer(0.5, bench.line.feed, [reply[-1:]]).start()
        return reply[:-1]

    bench = Bench(answer, baud=9600)
    assert bench.open(timeout=0.1).request("ping", id="big").id == "big"


def test_silence_still_passes_the_deadline():
    mcp = Bench(lambda text: b"" if b"lost" in text else plainly(text)).open(timeout=0.1)
    with pytest.raises(NoReply, match="never answered"):
        mcp.request("ping", id="lost")


def test_a_device_that_allows_one_handshake_is_tested_in_that_session():
    greeted = []

    def answer(text):
        if b'"initialize"' in text:
            greeted.append(text)
            if len(greeted) > 1:
                return failure(json.loads(text)["id"])
        return plainly(text)

    bench = Bench(answer)
    assert [bench.open().join("2025-11-25").result for _ in range(2)] == [GREETING] * 2
    with pytest.raises(SkipCheck, match="allows only one"):
        bench.open().join("2025-11-25", {"roots": {}})

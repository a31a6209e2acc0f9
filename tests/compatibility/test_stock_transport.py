"""The httpx transport keeps the limits of the tester's own."""

import contextlib
import gzip
import time

import pytest

from hil.client.session import ClientSession
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.errors import NoReply, SkipCheck
from hil.transports.base import Endpoint
from hil.transports.stock_http import StockHttp
from tests.support.scripted_http import SSE_HEAD, http, minimal_mcp, result, scripted


@contextlib.contextmanager
def talking_to(answer, timeout=20):
    with scripted(answer) as url:
        mcp = ClientSession(StockHttp, Endpoint(url, timeout), Transcript(), ToolPolicy())
        with contextlib.closing(mcp):
            yield mcp


def test_it_follows_no_proxy_and_no_redirect(monkeypatch):
    elsewhere = []
    with scripted(lambda message, _: elsewhere.append(message) or minimal_mcp(message)) as other:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, other.removesuffix("/mcp"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        with (
            talking_to(lambda *_: http(b"", 307, Location=other)) as mcp,
            pytest.raises(NoReply, match="307"),
        ):
            mcp.request("ping")
    assert elsewhere == []


def test_the_deadline_is_for_the_whole_reply():
    def drip(*_):
        yield b"HTTP/1.1 200 OK\r\nX-Slow: "
        while True:
            time.sleep(0.02)
            yield b"a"

    with talking_to(drip, timeout=0.2) as mcp, pytest.raises(NoReply, match="never answered"):
        mcp.request("ping")


def test_a_compressed_reply_counts_at_its_full_size():
    bomb = http(gzip.compress(b" " * 2**23), **{"Content-Encoding": "gzip"})
    with talking_to(lambda *_: bomb) as mcp, pytest.raises(NoReply, match="limit of 4 MiB"):
        mcp.request("ping")


def test_a_tool_that_is_not_allowed_is_not_called():
    seen = []
    with talking_to(lambda message, _: seen.append(message) or minimal_mcp(message)) as mcp:
        with pytest.raises(SkipCheck):
            mcp.request("tools/call", {"name": "erase"})
        mcp.request("ping")
    assert [message["method"] for message in seen] == ["ping"]


def test_a_reply_is_taken_from_a_stream_that_stays_open():
    def answer(message, _):
        yield SSE_HEAD + b'data: {"jsonrpc":"2.0","id":%d,"result":{"a":1}}\n\n' % message["id"]
        while True:
            time.sleep(0.02)
            yield b":\n"

    with talking_to(answer) as mcp:
        assert [mcp.request("ping").result for _ in range(2)] == [{"a": 1}] * 2


def test_it_waits_as_a_rate_limit_asks():
    refusals = [http(b"", 429, **{"Retry-After": "0"})]
    with talking_to(lambda message, _: refusals.pop() if refusals else http(result(message))) as mcp:
        assert mcp.request("ping").result == {}

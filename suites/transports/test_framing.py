"""Where one message ends and the next begins."""

import itertools

import pytest

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.plugin import requirement
from suites.support.durations import SEGMENT_GAP_S
from suites.transports.support.transports import (
    BYTE_STREAMS,
    ENVELOPED,
    SERIAL,
    TCP,
    byte_stream,
    harmless_request,
    inside_a_character,
    only_on,
    served,
    still_answers,
)

pytestmark = [*only_on(*BYTE_STREAMS), pytest.mark.mcp_may_kill]

PAUSE_S = 0.02  # long enough for the device to read what has come so far
LONG_PAUSE_S = 1.2  # longer than the read timeouts that firmware commonly takes for the end of a message
PIPELINED = 8
JUNK = {
    "words": b"this is not JSON",
    "an unfinished object": b'{"jsonrpc":"2.0","method":"pi',
    "stray brackets": b"}]",
    "binary data": b"\xfe\xff\x80\x01",
}


def _served_in_pieces(mcp: ClientSession, pause: float) -> bool:
    stream, request = byte_stream(mcp), harmless_request(mcp, text="é")
    sent, data = mcp.sent_as(stream.announce(request)), stream.frame(request)
    after_character = len(request) - inside_a_character(request) - 1 + (mcp.transport.name != "websocket")
    inside_character = len(data) - after_character - 1
    for start, end in itertools.pairwise([0, 1, 20, inside_character, len(data) - 1]):
        stream.write(data[start:end])
        mcp.wait(lambda: False, pause)
    stream.write(data[-1:])
    return served(mcp, sent)


@requirement("transport.split-writes")
@pytest.mark.usefixtures("own_connection")
def test_message_in_pieces_is_served(mcp: ClientSession) -> None:
    assert _served_in_pieces(mcp, PAUSE_S), "A request that came in five pieces was not served."


@requirement("transport.split-writes")
@pytest.mark.usefixtures("own_connection")
def test_message_in_slow_pieces_is_served(mcp: ClientSession, mcp_context: CheckContext) -> None:
    mcp_context.require_nightly()
    assert _served_in_pieces(mcp, LONG_PAUSE_S), "A request with pauses of over a second was not served."


@requirement("transport.merged-writes")
@pytest.mark.usefixtures("own_connection")
def test_messages_in_one_write_are_served(mcp: ClientSession) -> None:
    stream, requests = byte_stream(mcp), [harmless_request(mcp) for _ in range(3)]
    sent = [mcp.sent_as(stream.announce(request)) for request in requests]
    stream.write(b"".join(map(stream.frame, requests)))
    assert served(mcp, *sent), "Of three requests in one write, not all were served."


@requirement("transport.pipelining")
@pytest.mark.mcp_transports("sse", *BYTE_STREAMS, *ENVELOPED)
def test_pipelined_requests_are_served(mcp: ClientSession) -> None:
    sent = [mcp.send(harmless_request(mcp)) for _ in range(PIPELINED)]
    assert served(mcp, *sent), f"Of {PIPELINED} requests sent back to back, not all were served."


@requirement("serial.crlf")
@pytest.mark.mcp_transports("uart", "stdio", *TCP)
def test_line_may_end_with_crlf(mcp: ClientSession) -> None:
    line, requests = byte_stream(mcp), [harmless_request(mcp) for _ in range(2)]
    sent = [mcp.sent_as(line.announce(request)) for request in requests]
    for request in requests:  # the second shows that nothing of the first line's end was left over
        line.write(request + b"\r\n")
    assert served(mcp, *sent), "A request that ended with CR LF was not served."


@requirement("transport.recovers")
@pytest.mark.mcp_transports("http", "sse", *BYTE_STREAMS)
def test_request_after_junk_is_served(mcp: ClientSession) -> None:
    for kind, junk in JUNK.items():
        mcp.send(junk)
        assert still_answers(mcp) or (mcp.transport.spent and still_answers(mcp)), (
            f"After {kind}, the next request was not served."
        )


@requirement("transport.recovers")
@pytest.mark.mcp_transports(*SERIAL)
def test_request_after_empty_messages_is_served(mcp: ClientSession) -> None:
    line = byte_stream(mcp)
    line.announce(b"")
    line.write(line.frame(b"") * 2)
    mcp.wait(lambda: False, SEGMENT_GAP_S)
    assert still_answers(mcp), "After two empty messages, the next request was not served."

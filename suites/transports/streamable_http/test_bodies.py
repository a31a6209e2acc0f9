"""Bodies that are chunked, split, empty, large or never finished."""

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.errors import Violation
from hil.plugin import requirement
from suites.transports.streamable_http.support.exchanges import (
    ANY_HTTP,
    answer_to,
    head_for,
    http,
    idle_request,
    pause,
    post,
    send_raw,
)

pytestmark = [*ANY_HTTP, pytest.mark.mcp_may_kill]

STALL_PATIENCE_S = 12  # a server with one task may sit out two of ESP-IDF's 5 s receive timeouts


@requirement("http.chunked-body")
def test_chunked_body_is_served(mcp: ClientSession) -> None:
    body = idle_request(mcp)
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:26], body[26:], b""))
    answer = answer_to(
        mcp, send_raw(mcp, http(mcp).head("POST", {"Transfer-Encoding": "chunked"}, body=body) + chunks)
    )
    if answer.swallowed:
        raise Violation(f"A chunked request got {answer} and no reply.", requirement="http.never-swallowed")
    assert answer.served, f"A chunked request got {answer}."


@requirement("http.split-body")
@pytest.mark.parametrize("where", ["head", "blank-line", "body"])
def test_split_request_is_served(mcp: ClientSession, where: str) -> None:
    body = idle_request(mcp)
    head = head_for(mcp, body)
    pieces = {
        "head": [head[:40], head[40:] + body],
        "blank-line": [head[:-1], head[-1:] + body],
        "body": [head, body[:20], body[20:]],
    }
    answer = answer_to(mcp, send_raw(mcp, *pieces[where]))
    assert answer.served, f"A request with a pause in its {where.replace('-', ' ')} got {answer}."


@requirement("http.never-swallowed")
@pytest.mark.parametrize("length", ["0", None], ids=["length-0", "no-length"])
def test_empty_body_is_refused(mcp: ClientSession, length: str | None) -> None:
    answer = post(mcp, {"Content-Length": length}, b"")
    assert not answer.swallowed, f"An empty POST got {answer} and no error."


@requirement("http.never-swallowed")
@pytest.mark.parametrize("size", [5000, 70000])
def test_large_body_is_served_or_refused(mcp: ClientSession, size: int) -> None:
    answer = post(mcp, body=idle_request(mcp, {"_meta": {"padding": "x" * size}}))
    assert not answer.swallowed, f"A request of over {size} bytes got {answer} and no reply."


@requirement("http.stalled-client")
@pytest.mark.parametrize("part", ["head", "body"])
def test_half_a_request_does_not_hold_up_others(mcp: ClientSession, part: str) -> None:
    body, other = idle_request(mcp), idle_request(mcp)
    head = head_for(mcp, body)
    stalled = send_raw(mcp, head[:40] if part == "head" else head + body[:20])
    pause(mcp)
    patience = max(STALL_PATIENCE_S, mcp.transport.endpoint.timeout)
    with mcp.transport.endpoint.capacity.exceeded():
        waiting = send_raw(mcp, head_for(mcp, other) + other)
        mcp.note(f"while the first connection stays open after half a {part}", mcp.sent_as(waiting))
        answer = answer_to(mcp, waiting, patience)
    stalled.close()
    # Being turned away at once, as by a server with one socket, is not being held up.
    if not (answer.exchange.status or answer.exchange.finished):
        mcp.wait(lambda: answer.exchange.finished, STALL_PATIENCE_S)  # or it would be taken for hung
        text = f"While one client had sent half a {part}, another waited."
        raise Violation(Finding(text, mcp.sent_as(stalled), answer))

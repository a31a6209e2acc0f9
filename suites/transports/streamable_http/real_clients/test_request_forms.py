"""What HTTP and JSON leave to the client, varied one thing at a time."""

import json
import re
from collections.abc import Callable, Iterator

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire import jsonrpc
from suites.protocol.server.support.probing import before_handshake, fresh_request, was_served, working_call
from suites.support.checks import expect_none
from suites.transports.streamable_http.support.exchanges import (
    RAW_POSTS,
    answer_to,
    head_for,
    http,
    idle_request,
    post,
    send_raw,
)
from suites.transports.streamable_http.support.traits import H2C_OFFER

pytestmark = pytest.mark.conformance


def _edit(pattern: bytes, replacement: bytes) -> Callable[[bytes], bytes]:
    return lambda head: re.sub(pattern, replacement, head)


def _first(line: bytes) -> Callable[[bytes], bytes]:
    return lambda head: head.replace(b"\r\n", b"\r\n%b\r\n" % line, 1)


def _backwards(head: bytes) -> bytes:
    first, *fields = head.rstrip().split(b"\r\n")
    return b"\r\n".join([first, *reversed(fields), b"", b""])


# Each with the change that a device needs if it fails. The official SDKs' servers take them all.
HEADS = {
    "no space after each colon": (_edit(rb"(\r\n[\w-]+): ", rb"\1:"), "trim header values"),
    "more space after each colon": (_edit(rb"(\r\n[\w-]+): ", rb"\1:  "), "trim header values"),
    "its headers in another order": (_backwards, "read headers in any order"),
    "a header X-Original-Content-Length": (
        _first(b"X-Original-Content-Length: 1"),
        "match whole header names",
    ),
    "a header with no value": (_first(b"X-Empty:"), "skip unknown headers"),
    "Expect: 100-continue": (_first(b"Expect: 100-continue"), "answer 100, or ignore that header"),
    "Connection: close": (_first(b"Connection: close"), "reply before closing"),
    "a third type in Accept": (
        _edit(rb"(\r\nAccept: [^\r]+)", rb"\1, */*"),
        "look for each type in the list",
    ),
    "HTTP/1.0, as nginx forwards it": (_edit(rb" HTTP/1\.1\r", b" HTTP/1.0\r"), "take either version"),
}
CHUNKS: dict[str, tuple[Callable[[bytes], bytes], str]] = {
    "chunk sizes in upper case": (lambda body: _chunked([body[:26], body[26:]], b"%X"), "read either case"),
    "chunks of one byte": (lambda body: _chunked([bytes([byte]) for byte in body]), "read every chunk"),
    "a chunk extension": (lambda body: _chunked([body], b"%x;a=b"), "read the size up to the semicolon"),
}
SPELLINGS: dict[str, Callable[[object], str]] = {
    "spaces, as Python writes it": json.dumps,
    "sorted keys, as Go writes it": lambda message: json.dumps(
        message, sort_keys=True, separators=(",", ":")
    ),
    "its members in reverse order": lambda message: json.dumps(_reversed(message), separators=(",", ":")),
    "escaped slashes, as PHP writes it": lambda message: jsonrpc.encode(message).decode().replace("/", "\\/"),
}


@RAW_POSTS
@requirement("http.upgrade-ignored")
def test_offer_of_http2_is_ignored(mcp: ClientSession) -> None:
    answer = post(mcp, H2C_OFFER)
    upgraded = "_SWITCH_UPGRADE" in (answer.exchange.failure or "")  # h11's word for status 101
    assert answer.served or upgraded, (
        f"A request with Upgrade: h2c got {answer}: ignore that header, and read the body."
    )


@RAW_POSTS
@requirement("http.request-forms")
def test_every_form_of_a_head_is_served(mcp: ClientSession) -> None:
    def refusals() -> Iterator[str]:
        for what, (change, fix) in HEADS.items():
            body = idle_request(mcp)
            answer = answer_to(mcp, send_raw(mcp, change(head_for(mcp, body)) + body))
            if not answer.served and answer.exchange.status != 417:  # after 417, clients leave Expect out
                answer.exchange.close()
                yield Finding(f"A request with {what} got {answer}: {fix}.", answer)

    expect_none(refusals())


@RAW_POSTS
@requirement("http.request-forms")
def test_every_form_of_a_chunk_is_served(mcp: ClientSession) -> None:
    def refusal(frame: Callable[[bytes], bytes]) -> str | None:
        body = idle_request(mcp)
        head = http(mcp).head("POST", {"Transfer-Encoding": "chunked"}, body=body)
        answer = answer_to(mcp, send_raw(mcp, head + frame(body)))
        return None if answer.served else str(answer)

    if refusal(lambda body: _chunked([body])):
        raise SkipCheck("the device takes no chunked body, which http.chunked-body reports")
    expect_none(
        f"A request with {what} got {got}: {fix}."
        for what, (frame, fix) in CHUNKS.items()
        if (got := refusal(frame))
    )


@requirement("jsonrpc.any-spelling")
@pytest.mark.parametrize("method", ["initialize", "tools/list", "tools/call"])
def test_requests_with_params_are_served_in_any_spelling(mcp_context: CheckContext, method: str) -> None:
    """Firmware that scans for each member by hand does so anew in each method."""
    if method == "initialize":
        mcp_context.require_handshake()
    shared = None if method == "initialize" else mcp_context.connect()
    if shared:
        shared.require("tools")
    call = working_call(shared, mcp_context) if shared and method == "tools/call" else None

    def refusal(spell: Callable[[object], str]) -> str | None:
        mcp = shared or before_handshake(mcp_context)
        message = mcp.stamped(fresh_request(method, call if shared else initialize_params(mcp.revision)))
        sent = mcp.probe(spell(message).encode())
        if not shared:
            mcp_context.release(mcp)
        return None if was_served(sent) and not sent.replies[0].refused else sent.summary

    def plainly_served() -> bool:
        return not refusal(lambda message: jsonrpc.encode(message).decode())

    if not plainly_served():
        raise SkipCheck(f"the device refuses a plain {method} too")
    # The control is repeated, as a tool may refuse a second call for reasons of its own.
    expect_none(
        f"{method} with {what} got {got}: use a JSON parser."
        for what, spell in SPELLINGS.items()
        if refusal(spell) and plainly_served() and (got := refusal(spell))
    )


def _chunked(parts: list[bytes], size: bytes = b"%x") -> bytes:
    return b"".join(b"%b\r\n%b\r\n" % (size % len(part), part) for part in parts) + b"0\r\n\r\n"


def _reversed(value: object) -> object:
    return {name: _reversed(value[name]) for name in reversed(value)} if isinstance(value, dict) else value

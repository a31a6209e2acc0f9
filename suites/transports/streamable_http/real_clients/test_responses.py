"""Responses other than replies, which real clients also have to read."""

import contextlib
import select
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

import pytest

from hil.client.session import ClientSession
from hil.errors import Violation
from hil.plugin import requirement
from hil.transports.first_requests import UNKNOWN_SESSION
from hil.transports.http.exchange import HttpExchange
from hil.transports.streamable_http import SESSION_HEADER, VERSION_HEADER
from hil.wire import jsonrpc
from hil.wire.jsonrpc import dig
from suites.support.checks import expect_none
from suites.support.durations import SEGMENT_GAP_S
from suites.transports.streamable_http.support.exchanges import head_for, http, idle_request

pytestmark = pytest.mark.conformance

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
SERVER_METADATA = "/.well-known/oauth-authorization-server"
CLOSE_PATIENCE_S = 3.0  # for a response that neither has a length nor says that it will close


@requirement("compat.well-known")
def test_well_known_paths_give_no_other_page(mcp: ClientSession) -> None:
    transport = http(mcp)
    own_path = urlsplit(transport.endpoint.url).path.rstrip("/")
    headers = {**dict.fromkeys([*transport.endpoint.headers, SESSION_HEADER]), "Accept": "application/json"}
    for path in dict.fromkeys([RESOURCE_METADATA, RESOURCE_METADATA + own_path, SERVER_METADATA]):
        exchange = transport.request("GET", headers={**headers, VERSION_HEADER: mcp.revision}, target=path)
        exchange.close()
        if (status := exchange.status) is None:
            return  # http.other-methods reports silence
        page = jsonrpc.decode(bytes(exchange.body)).value
        if 300 <= status < 400 and ".well-known" not in exchange.headers.get("location", ""):
            raise Violation(
                f"{path} is redirected to another page, which starts a login: answer it with 404."
            )
        if status < 300 and not (dig(page, "resource") or dig(page, "issuer")):
            raise Violation(
                f"{path} got HTTP {status} with no OAuth metadata, which starts a login: answer it with 404."
            )


@requirement("http.response-ends")
def test_responses_end_where_they_say(mcp: ClientSession) -> None:
    expect_none(_wrong_ends(mcp))


def _wrong_ends(mcp: ClientSession) -> Iterator[str]:
    transport, body = http(mcp), idle_request(mcp)
    requests = {
        "a request": head_for(mcp, body) + body,
        "a POST that is not JSON": head_for(mcp, b"{") + b"{",
        "a GET": transport.head("GET"),
        "a GET of another path": transport.head("GET", target="/mcp-hil-no-such-path"),
        "HEAD": transport.head("HEAD"),
        "OPTIONS": transport.head("OPTIONS"),
        "PUT": transport.head("PUT", {"Content-Length": "0"}),
        "a DELETE of an unknown session": transport.head("DELETE", {SESSION_HEADER: "mcp-hil-unknown"}),
        "a DELETE": transport.head("DELETE"),
    }
    if UNKNOWN_SESSION in transport.endpoint.observed.first_requests.fatal:
        del requests["a DELETE of an unknown session"]
    for what, data in requests.items():
        method, carried = data.partition(b" ")[0].decode(), b"body: " + data.partition(b"\r\n\r\n")[2]
        transport.endpoint.observed.first_requests.guard(method)
        mcp.transcript.note("sent", what)
        with contextlib.closing(transport.start_raw(data, carrying=carried, method=method)) as exchange:
            exchange.paused = True  # read here, so that its socket stays open for what may follow its end
            _read(exchange, transport.endpoint.timeout, head_only=True)
            if exchange.status is None and not exchange.finished:
                return  # http.other-methods reports silence
            if (
                exchange.status
                and not exchange.is_stream
                and (flaw := _flaw(exchange, transport.endpoint.timeout))
            ):
                yield f"The HTTP {exchange.status} for {what} {flaw}."


def _flaw(exchange: HttpExchange, timeout: float) -> str | None:
    has_length = bool({"content-length", "transfer-encoding"} & exchange.headers.keys())
    will_close = "close" in exchange.headers.get("connection", "").lower()
    _read(exchange, timeout if has_length or will_close else min(timeout, CLOSE_PATIENCE_S))
    if not has_length and not exchange.finished:
        return "has no length, and its connection stays open: send Content-Length"
    if not exchange.finished or (has_length and exchange.failure == "the connection closed"):
        return "is shorter than its headers say: correct Content-Length, or send the last chunk"
    surplus, closed = _what_follows(exchange)
    if surplus and exchange.method == "HEAD":
        return (
            None
            if closed or will_close
            else "has a body, which clients take for the next response: send none"
        )
    return "goes on past its end: correct Content-Length" if surplus else None


def _read(exchange: HttpExchange, timeout: float, *, head_only: bool = False) -> None:
    deadline = time.monotonic() + timeout
    while exchange.socket and not (exchange.finished or (head_only and exchange.status)):
        if (left := deadline - time.monotonic()) <= 0 or not select.select([exchange.socket], [], [], left)[
            0
        ]:
            return
        exchange.read()


def _what_follows(exchange: HttpExchange) -> tuple[bool, bool]:
    """Whether bytes come after the end of the response, and whether the device then closes the connection."""
    surplus = bool(exchange.has_surplus)
    for _ in range(8):
        if exchange.socket is None:
            break
        if not select.select([exchange.socket], [], [], SEGMENT_GAP_S * (10 if surplus else 1))[0]:
            return surplus, False
        try:
            if not exchange.socket.recv(65536):
                break
        except OSError:
            break
        surplus = True
    return surplus, True

"""Headers, methods and paths, as real clients and broken ones send them."""

import re
from collections.abc import Callable

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.plugin import requirement
from hil.text import printable
from hil.transports.http.client import Headers
from suites.support.checks import expect_none
from suites.support.durations import SEGMENT_GAP_S
from suites.transports.streamable_http.support.exchanges import (
    ANY_HTTP,
    answer_to,
    expect_recovery,
    head_for,
    http,
    idle_request,
    post,
    send_raw,
)

pytestmark = ANY_HTTP

EQUIVALENT = [
    ("Content-Type", "application/json; charset=utf-8"),
    ("Content-Type", "application/json;charset=UTF-8"),
    ("Accept", "text/event-stream, application/json"),
    ("Accept", "application/json,text/event-stream"),
    ("Accept", "application/json;q=0.9, text/event-stream;q=0.8"),
]
WRONG: dict[str, Headers] = {
    "no Accept": {"Accept": None},
    "Accept: */*": {"Accept": "*/*"},
    "Accept: application/json": {"Accept": "application/json"},
    "Accept: text/html": {"Accept": "text/html"},
    "no Content-Type": {"Content-Type": None},
    "Content-Type: text/plain": {"Content-Type": "text/plain"},
}
# With the usual ones, about 750 bytes: past the 512 that ESP-IDF allowed before 5.5.
FROM_A_BROWSER = {
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0",
    "Accept-Language": "en-GB,en-US;q=0.9,en;q=0.8,de;q=0.7",
    "Accept-Encoding": "identity",
    "Cache-Control": "no-cache",
    "Connection": "keep-alive",
    "Sec-CH-UA": '"Chromium";v="131", "Not_A Brand";v="24"',
    "Sec-CH-UA-Mobile": "?0",
    "Sec-CH-UA-Platform": '"Linux"',
    "Sec-Fetch-Dest": "empty",
    "Sec-Fetch-Mode": "cors",
    "Sec-Fetch-Site": "same-origin",
    "Traceparent": f"00-{'5a' * 16}-{'c3' * 8}-01",
}
PARSED_HEADERS = ("Host", "Origin", "Accept", "Content-Type", "MCP-Session-Id", "MCP-Protocol-Version")
BAD_LENGTHS = ("-1", "abc", str(2**31), str(2**32 - 1), str(2**64 + 1))
BROKEN_HTTP = (
    b"\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00\r\n\r\n",  # a client that expects TLS
    b"POST\r\n\r\n",
    b"GET / HTTP/1.1\r\nno colon\r\n\r\n",
    b"GET /%\x00\xff HTTP/9.9\r\n\r\n",
)


@requirement("http.header-case")
@pytest.mark.parametrize("recase", [bytes.lower, bytes.upper, bytes.title], ids=["lower", "upper", "title"])
def test_header_names_match_in_any_case(mcp: ClientSession, recase: Callable[[bytes], bytes]) -> None:
    body = idle_request(mcp)
    head = re.sub(rb"(?<=\r\n)[^:\r]+", lambda name: recase(name[0]), head_for(mcp, body))
    answer = answer_to(mcp, send_raw(mcp, head + body))
    assert answer.served, f"A request with header names in {recase.__name__} case got {answer}."


@requirement("http.media-type-forms")
def test_equivalent_media_types_are_served(mcp: ClientSession) -> None:
    refused = http(mcp).endpoint.post_headers  # in their usual form already, which http.usual-accept reports
    answers = {f"{name}: {text}": post(mcp, {name: text}) for name, text in EQUIVALENT if name not in refused}
    expect_none(
        Finding(f"{header} got {answer}.", answer) for header, answer in answers.items() if not answer.served
    )


@requirement("http.wrong-media-type")
def test_wrong_media_type_is_served_or_refused(mcp: ClientSession) -> None:
    answers = {what: post(mcp, headers) for what, headers in WRONG.items()}
    expect_none(
        Finding(f"A request with {what} got {answer} and no reply.", answer)
        for what, answer in answers.items()
        if answer.swallowed
    )


@requirement("http.ordinary-headers")
def test_headers_of_a_browser_are_served(mcp: ClientSession) -> None:
    answer = post(mcp, FROM_A_BROWSER)
    assert answer.served, f"A browser's request got {answer}; on ESP-IDF, raise HTTPD_MAX_REQ_HDR_LEN."


@requirement("http.other-methods")
def test_other_methods_and_paths_are_not_left_waiting(mcp: ClientSession) -> None:
    transport = http(mcp)
    requests = [(method, None) for method in ("PUT", "PATCH", "OPTIONS", "HEAD")]
    for method, path in [*requests, ("GET", "/mcp-hil-no-such-path")]:
        transport.client.drop_idle()
        exchange = transport.start(method, headers={"Content-Length": "0"}, target=path)
        mcp.wait(lambda: exchange.status or exchange.finished)  # noqa: B023
        assert exchange.status or exchange.finished, f"{method} {path or 'on the endpoint'} was left waiting."
        exchange.close()
    expect_recovery(mcp, "other methods and paths")


def _survive(mcp: ClientSession, what: str, requests: list[bytes]) -> None:
    """Any answer will do, and so will none: the device may be waiting for more."""
    usual = head_for(mcp, idle_request(mcp)).split(b"\r\n")
    for data in requests:
        exchange = send_raw(mcp, data)
        for line in data.partition(b"\r\n\r\n")[0].split(b"\r\n"):
            if line and line not in usual:
                mcp.note(f"with {printable(line, 80)}", mcp.sent_as(exchange))
        mcp.wait(lambda: exchange.finished, SEGMENT_GAP_S)  # noqa: B023
        exchange.close()
        expect_recovery(mcp, what)


@requirement("http.malformed")
@pytest.mark.parametrize("length", [200, 9000])
def test_overlong_header_does_no_harm(mcp: ClientSession, length: int) -> None:
    body, filler = idle_request(mcp), "a" * length
    heads = [head_for(mcp, body, {name: filler}) for name in PARSED_HEADERS]
    long_path = http(mcp).head("GET", target=f"/{filler}")
    _survive(mcp, "an overlong header", [*(head + body for head in heads), long_path])


@requirement("http.malformed")
def test_broken_http_does_no_harm(mcp: ClientSession) -> None:
    body = idle_request(mcp)
    lies = [head_for(mcp, body, {"Content-Length": length}) + body for length in BAD_LENGTHS]
    bad_chunk = http(mcp).head("POST", {"Transfer-Encoding": "chunked"}) + b"-1\r\n{}\r\n0\r\n\r\n"
    _survive(mcp, "broken HTTP", [*BROKEN_HTTP, *lies, bad_chunk, head_for(mcp, body, {"Host": None}) + body])

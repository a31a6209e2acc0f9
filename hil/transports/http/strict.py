"""Rules for the head of every HTTP response, where real clients are stricter than the tester's own."""

import contextlib
import functools
import re
from collections.abc import Iterator

import httptools

from hil.text import printable
from hil.transports.http.exchange import HttpExchange

# The requirement, the case, and the problem if there is one.
Judgement = tuple[str, str, str | None]

_SYNTAX_FIXES = (
    (rb"(?<!\r)\n", "a line ends with LF alone: end each with CR LF"),
    (rb"(?is)\ncontent-length:.*\ncontent-length:", "Content-Length is sent twice: send it once"),
    (
        rb"(?is)\A(?=.*\ncontent-length:).*\ntransfer-encoding:",
        "it has Content-Length and Transfer-Encoding: send one",
    ),
)


def judge_head(exchange: HttpExchange) -> Iterator[Judgement]:
    refused = (exchange.status or 0) >= 300
    is_reply = exchange.method == "POST" and not refused
    names = [name.lower() for name in exchange.header_names]
    has_reply = is_reply and exchange.expects_reply
    for name in ("Mcp-Session-Id", "Content-Type") if has_reply else ("Mcp-Session-Id",):
        problem = f"{name} is sent twice, and clients join the two with a comma: send it once."
        yield "http.single-headers", name, problem if names.count(name.lower()) > 1 else None

    flaw = _syntax_flaw(exchange.raw_head)
    what = "A reply" if is_reply else "A refusal" if refused else f"The response to {exchange.method}"
    yield "http.strict-syntax", f"{what}: {flaw}", flaw and f"{what} fails Node's HTTP parser, as {flaw}."

    if has_reply:  # a raw request may itself be of HTTP/1.0
        unannounced = exchange.raw_head.startswith(b"HTTP/1.0") and "connection" not in names
        problem = "A reply is in HTTP/1.0 with no Connection header: send Connection: close, or use HTTP/1.1."
        yield "http.close-announced", "HTTP/1.0", problem if unannounced else None


@functools.lru_cache(maxsize=256)
def _syntax_flaw(head: bytes) -> str | None:
    """httptools wraps llhttp, which is the parser that Node uses."""
    try:
        with contextlib.suppress(httptools.HttpParserUpgrade):
            httptools.HttpResponseParser(None).feed_data(head)
    except httptools.HttpParserError as error:
        usual = (fix for pattern, fix in _SYNTAX_FIXES if re.search(pattern, head))
        return next(usual, f"its head is malformed ({printable(str(error), 80)})")
    return None

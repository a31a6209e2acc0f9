"""CORS, which only browsers need. None at all is fine; half of it fails them. No origin is ever looked up."""

import re
from collections.abc import Iterator

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.transports.http.exchange import HttpExchange
from hil.transports.streamable_http import SESSION_HEADER, VERSION_HEADER
from hil.wire import jsonrpc
from hil.wire.mcp_headers import METHOD_HEADER, NAME_HEADER
from suites.support.checks import expect_none
from suites.transports.streamable_http.support.exchanges import ANY_HTTP, brief, http, post, succeeded

pytestmark = ANY_HTTP

ORIGINS = ("http://localhost:6274", "https://mcp-hil.invalid")  # the first is the Inspector's
ALLOW_ORIGIN = "Access-Control-Allow-Origin"
EXPOSE = "Access-Control-Expose-Headers"


@requirement("compat.cors")
def test_allowed_origin_can_use_mcp(mcp_context: CheckContext) -> None:
    mcp = mcp_context.connect()
    needed = [
        "Content-Type",
        VERSION_HEADER,
        *(name for name in http(mcp).endpoint.headers if name.lower() != "origin"),
    ]
    origin, reply = _allowed_origin(mcp, needed, is_required="browser" in mcp_context.device.named_clients)
    findings = [*_hidden("A reply", reply, origin), *_hidden_refusals(mcp, origin)]
    mcp_context.release(mcp)
    mcp = mcp_context.open_with_handshake()
    if mcp_context.has_handshake():
        opening = jsonrpc.request(next_id(), "initialize", initialize_params(mcp.revision))
        greeting = post(mcp, {"Origin": origin}, jsonrpc.encode(opening)).exchange
        if SESSION_HEADER.lower() in greeting.headers:
            needed.append(SESSION_HEADER)
            if not _lists(greeting, EXPOSE, SESSION_HEADER):
                findings.append(
                    Finding(f"The reply to initialize hides {SESSION_HEADER}: add it to {EXPOSE}.")
                )
    needed += [METHOD_HEADER, NAME_HEADER] if mcp_context.discovery() else []
    expect_none([*findings, *_preflight_gaps(mcp, origin, needed)])


def _allowed_origin(mcp: ClientSession, needed: list[str], *, is_required: bool) -> tuple[str, HttpExchange]:
    """One that the device serves and names in a CORS header, with its reply to a request from there."""
    own = [value for name, value in http(mcp).endpoint.headers.items() if name.lower() == "origin"]
    origins = list(own or ORIGINS)
    for origin in origins:
        answer, preflight = post(mcp, {"Origin": origin}), _preflight(mcp, origin, "POST", needed)
        named = [each.headers.get(ALLOW_ORIGIN.lower(), "") for each in (answer.exchange, preflight)]
        if answer.served and {origin, "*"} & set(named):
            return origin, answer.exchange
        if not own and len(origins) == len(ORIGINS):
            origins += re.findall(r"https?://[\w.:\[\]-]{1,100}", " ".join(named), re.ASCII)[:1]
    if not is_required:
        raise SkipCheck("the device sends no CORS headers, which only browsers need")
    if own:
        raise Violation(f"A request from the given Origin gets no {ALLOW_ORIGIN} for it: allow that origin.")
    raise CheckPrevented(
        "no origin that we tried is allowed: add CORS, or give your page's with --mcp-header 'Origin: URL'"
    )


def _preflight(mcp: ClientSession, origin: str, method: str, names: list[str]) -> HttpExchange:
    """As a browser sends it: with no token and no session."""
    transport = http(mcp)
    bare = dict.fromkeys([*transport.endpoint.headers, SESSION_HEADER, VERSION_HEADER])
    asking = {
        "Origin": origin,
        "Access-Control-Request-Method": method,
        "Access-Control-Request-Headers": ",".join(sorted(name.lower() for name in names)),
    }
    transport.client.drop_idle()
    exchange = transport.start("OPTIONS", headers={**bare, **asking})
    mcp.wait(lambda: exchange.status or exchange.finished)
    exchange.close()
    return exchange


def _preflight_gaps(mcp: ClientSession, origin: str, needed: list[str]) -> Iterator[Finding]:
    preflight = _preflight(mcp, origin, "POST", needed)
    if not succeeded(preflight):
        yield Finding(
            f"The preflight got {brief(preflight)}: answer OPTIONS with 204, and ask for no token there."
        )
        return
    yield from _hidden("The preflight", preflight, origin)
    if missing := [name for name in needed if not _lists(preflight, "Access-Control-Allow-Headers", name)]:
        yield Finding(
            f"The preflight does not allow {', '.join(missing)}: add that to Access-Control-Allow-Headers."
        )
    if SESSION_HEADER in needed:
        preflight = _preflight(mcp, origin, "DELETE", needed)
        if not _lists(preflight, "Access-Control-Allow-Methods", "DELETE"):
            yield Finding(
                "The preflight for DELETE does not allow it: add it to Access-Control-Allow-Methods."
            )


def _hidden_refusals(mcp: ClientSession, origin: str) -> Iterator[Finding]:
    if (junk := post(mcp, {"Origin": origin}, b"{").exchange).refusal:
        yield from _hidden("A refusal of a POST", junk, origin)
    get = http(mcp).request("GET", headers={"Origin": origin})
    get.close()  # a stream may hold the device's only socket
    if get.refusal:
        yield from _hidden("A refusal of a GET", get, origin)


def _hidden(what: str, exchange: HttpExchange, origin: str) -> Iterator[Finding]:
    count = [name.lower() for name in exchange.header_names].count(ALLOW_ORIGIN.lower())
    if count > 1:
        yield Finding(f"{what} has {ALLOW_ORIGIN} twice, which browsers refuse: send it once.")
    elif exchange.headers.get(ALLOW_ORIGIN.lower()) not in (origin, "*"):
        yield Finding(f"{what} has no {ALLOW_ORIGIN} for an allowed origin: send it on every response.")


def _lists(exchange: HttpExchange, header: str, name: str) -> bool:
    listed = [each.strip().lower() for each in exchange.headers.get(header.lower(), "").split(",")]
    return name.lower() in listed or ("*" in listed and name.lower() != "authorization")

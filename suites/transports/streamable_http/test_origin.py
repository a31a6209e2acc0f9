"""Origin, and DNS rebinding. The foreign names are header values only: nothing looks them up."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from hil.client.connection import next_id
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented
from hil.plugin import requirement
from hil.transports.streamable_http import SESSION_HEADER, VERSION_HEADER
from hil.wire import jsonrpc
from suites.support.checks import expect_none
from suites.transports.streamable_http.support.exchanges import (
    RAW_POSTS,
    STREAMABLE,
    Answer,
    http,
    post,
    succeeded,
)

pytestmark = [*STREAMABLE, RAW_POSTS]

SITE = "mcp-hil.invalid"
FOREIGN = {"Origin": f"http://{SITE}"}


def _refusal(mcp: ClientSession) -> Answer:
    if (answer := post(mcp, FOREIGN)).served:
        raise CheckPrevented(blocked_by="http.origin-checked")
    return answer


def _gaps(mcp: ClientSession) -> Iterator[str]:
    own = (urlsplit(mcp.transport.endpoint.url).hostname or "").replace(":", "-")
    lookalikes = {
        "starts with the device's address": f"http://{own}.{SITE}",
        "starts with localhost": f"http://localhost.{SITE}",
        "uses https": f"https://{SITE}",
    }
    for trait, origin in lookalikes.items():
        if post(mcp, {"Origin": origin}).served:
            yield f"A foreign Origin that {trait} was served."


def _gaps_of_sessions(mcp: ClientSession) -> Iterator[str]:
    opening = jsonrpc.encode(jsonrpc.request(next_id(), "initialize", initialize_params(mcp.revision)))
    reply = post(mcp, {**FOREIGN, SESSION_HEADER: None, VERSION_HEADER: None}, opening).reply
    if reply is not None and not reply.is_error:
        yield "initialize from a foreign Origin was served."
    for method in ("GET", "DELETE"):
        if succeeded(http(mcp).request(method, headers=FOREIGN)):
            yield f"A {method} from a foreign Origin was served."


@requirement("http.origin-checked")
def test_foreign_origin_is_refused(mcp: ClientSession) -> None:
    assert not post(mcp, FOREIGN).served, "A request from a foreign Origin was served."
    expect_none(_gaps(mcp))


@requirement("http.origin-checked")
def test_foreign_origin_is_refused_throughout_a_session(mcp_context: CheckContext) -> None:
    mcp_context.require_handshake()
    _refusal(mcp := mcp_context.connect())
    expect_none(_gaps_of_sessions(mcp))


@requirement("http.origin-403")
def test_foreign_origin_gets_403(mcp: ClientSession) -> None:
    answer = _refusal(mcp)
    assert answer.exchange.status == 403, f"A foreign Origin got {answer} instead of 403."


@requirement("http.origin-rebinding")
def test_foreign_origin_is_refused_when_host_matches(mcp: ClientSession) -> None:
    _refusal(mcp)
    url = urlsplit(mcp.transport.endpoint.url)
    host = f"{SITE}:{url.port}" if url.port else SITE
    answer = post(mcp, {"Host": host, "Origin": f"{url.scheme}://{host}"})
    assert not answer.served, "A foreign Origin was served when Host named the same site, as after rebinding."

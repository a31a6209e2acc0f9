"""The MCP-Protocol-Version header."""

from collections.abc import Iterator

from hil.client.session import ClientSession
from hil.plugin import requirement
from hil.transports.streamable_http import VERSION_HEADER
from suites.support.checks import expect_none
from suites.transports.streamable_http.support.exchanges import RAW_POSTS, STREAMABLE, http, post, succeeded

pytestmark = [*STREAMABLE, RAW_POSTS]

UNSUPPORTED = "1999-01-01"


def _gaps(mcp: ClientSession) -> Iterator[str]:
    versions = {
        "a date in the future": "2999-01-01",
        "no date": "latest",
        "the agreed one with more after it": f"{mcp.revision}-draft",
    }
    for what, version in versions.items():
        if (answer := post(mcp, {VERSION_HEADER: version})).exchange.status != 400:
            yield f"A version that is {what} got {answer} instead of 400."
    for method in ("GET", "DELETE"):
        if succeeded(http(mcp).request(method, headers={VERSION_HEADER: UNSUPPORTED})):
            yield f"A {method} with the version {UNSUPPORTED} was served."


@requirement("http.version-header-invalid")
def test_unsupported_version_gets_400(mcp: ClientSession) -> None:
    answer = post(mcp, {VERSION_HEADER: UNSUPPORTED})
    assert answer.exchange.status == 400, f"The version {UNSUPPORTED} got {answer} instead of 400."
    expect_none(_gaps(mcp))


@requirement("http.version-header-absent")
def test_request_without_a_version_is_served(mcp: ClientSession) -> None:
    answer = post(mcp, {VERSION_HEADER: None})
    assert answer.served, f"A request with no {VERSION_HEADER} got {answer}."

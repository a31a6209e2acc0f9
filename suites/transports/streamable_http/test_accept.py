"""The Accept header that every client sends."""

from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, Violation
from hil.plugin import requirement
from hil.transports.http.transport import POST_HEADERS
from hil.transports.streamable_http import SESSION_HEADER, VERSION_HEADER
from hil.wire import jsonrpc
from suites.transports.streamable_http.support.exchanges import ANY_HTTP, Answer, http, post

pytestmark = ANY_HTTP


@requirement("http.usual-accept")
def test_request_that_accepts_json_and_events_is_served(
    mcp: ClientSession, mcp_context: CheckContext
) -> None:
    """If it is not, the other checks run with a plainer header that the search for the endpoint found."""
    usual, plainer = POST_HEADERS["Accept"], http(mcp).endpoint.post_headers.get("Accept")

    def ask(accept: str) -> Answer:
        if mcp.stateless or plainer is None:
            return post(mcp, {"Accept": accept})
        hello = jsonrpc.request(next_id(), "initialize", initialize_params(mcp_context.revision))
        return post(mcp, {"Accept": accept, SESSION_HEADER: None, VERSION_HEADER: None}, mcp.encode(hello))

    if (answer := ask(usual)).served:
        return
    plainer = plainer or "application/json"
    if not ask(plainer).served:
        raise CheckPrevented("the device serves the request with no Accept header that was tried")
    finding = f"A request with Accept: {usual}, which clients must send, got {answer}."
    raise Violation(Finding(f"{finding} With Accept: {plainer} it is served.", answer))

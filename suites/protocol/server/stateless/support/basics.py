"""What the checks of the revisions without a handshake share."""

from hil.client.reply import Sent, objects
from hil.client.session import LISTS, ClientSession
from hil.client.stateless import StatelessSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json
from suites.protocol.server.support.probing import fresh_request


def stateless(mcp: ClientSession) -> StatelessSession:
    assert isinstance(mcp, StatelessSession)
    return mcp


def require_no_handshake(context: CheckContext) -> None:
    if context.has_handshake():
        raise SkipCheck("it is for a device that speaks no revision with a handshake")


def declared_lists(mcp: ClientSession) -> list[str]:
    return [method for method, (capability, *_) in LISTS.items() if mcp.declares(capability)]


def plain_methods(mcp: ClientSession) -> list[str]:
    """Firmware may treat server/discover apart, so a list is tried too."""
    return list(dict.fromkeys([mcp.idle_method, *declared_lists(mcp)[:1]]))


def listed_names(mcp: ClientSession, method: str) -> list[str]:
    """Asked for anew."""
    _, member, key = LISTS[method]
    return [str(item.get(key)) for page in mcp.pages(method) for item in objects(page.get(member))]


def with_params(mcp: ClientSession, method: str, params: Json | None) -> Sent:
    """A request with just these params, to which nothing is added."""
    return mcp.probe(jsonrpc.encode(fresh_request(method, params)))


def fields_without(mcp: ClientSession, key: str) -> Json:
    return {"_meta": {name: value for name, value in mcp.request_fields().items() if name != key}}


def codes(sent: Sent) -> set[int | None]:
    return {reply.error_code for reply in sent.replies}

"""What the checks of the revisions without a handshake share."""

from hil.client.reply import Sent, objects
from hil.client.session import LISTS, Conversation
from hil.client.stateless import StatelessConversation
from hil.device.context import Trial
from hil.errors import Unavailable
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json
from suites.protocol.server.support.probing import fresh_request


def stateless(mcp: Conversation) -> StatelessConversation:
    assert isinstance(mcp, StatelessConversation)
    return mcp


def require_no_handshake(trial: Trial) -> None:
    if trial.has_handshake():
        raise Unavailable("it is for a device that speaks no revision with a handshake")


def declared_lists(mcp: Conversation) -> list[str]:
    return [method for method, (capability, *_) in LISTS.items() if mcp.declares(capability)]


def plain_methods(mcp: Conversation) -> list[str]:
    """Firmware may treat server/discover apart, so a list is tried too."""
    return list(dict.fromkeys([mcp.idle_method, *declared_lists(mcp)[:1]]))


def listed_names(mcp: Conversation, method: str) -> list[str]:
    """Asked for anew."""
    _, member, key = LISTS[method]
    return [str(item.get(key)) for page in mcp.pages(method) for item in objects(page.get(member))]


def with_params(mcp: Conversation, method: str, params: Json | None) -> Sent:
    """A request with just these params, to which nothing is added."""
    return mcp.probe(jsonrpc.encode(fresh_request(method, params)))


def fields_without(mcp: Conversation, key: str) -> Json:
    return {"_meta": {name: value for name, value in mcp.request_fields().items() if name != key}}


def codes(sent: Sent) -> set[int | None]:
    return {reply.error_code for reply in sent.replies}

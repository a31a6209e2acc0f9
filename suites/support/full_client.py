"""A client that offers all that a tool may ask of it, and hears all that the device may announce."""

import contextlib

from hil.arguments.generate import valid_arguments
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import NoReply, Violation
from hil.wire.jsonrpc import Json, dig

MAX_SUBSCRIPTIONS = 8
ROOTS = {"roots": [{"uri": "file:///mcp-hil", "name": "mcp-hil"}]}
SAMPLE = {"role": "assistant", "content": {"type": "text", "text": "Fine."}, "model": "mcp-hil"}


def full_client(context: CheckContext, **more: Json) -> ClientSession:
    """A session that declares roots, sampling and elicitation, and answers them. Not yet listening.

    If the device takes no such client, it is a plain session, so that its tools are still tried.
    """
    capabilities: Json = {"roots": {} if context.stateless else {"listChanged": True}, "sampling": {}, **more}
    if context.revision >= "2025-06-18":
        capabilities["elicitation"] = {}
    mcp = context.connect(capabilities if takes_capabilities(context) else None)
    mcp.handlers["roots/list"] = lambda _: {"result": ROOTS}
    mcp.handlers["sampling/createMessage"] = lambda _: {"result": SAMPLE}
    mcp.handlers["elicitation/create"] = fill_in_form
    return mcp


def takes_capabilities(context: CheckContext) -> bool:
    """Whether a new session can declare any. lifecycle.initialize reports a device that refuses them."""
    return context.stateless or context.once(_try_capabilities)


def ask_for_notifications(mcp: ClientSession) -> bool:
    """Listens, turns logging up and subscribes to resources. False if the device offers no way to listen."""
    listening = mcp.listen()
    if mcp.declares("logging") or mcp.stateless:
        with contextlib.suppress(Violation):  # each of these has a check of its own
            mcp.set_log_level("debug")
    if mcp.declares("resources", "subscribe"):
        with contextlib.suppress(Violation):
            mcp.subscribe([resource["uri"] for resource in mcp.resources()[:MAX_SUBSCRIPTIONS]])
    return listening


def fill_in_form(request: Json) -> Json:
    schema = dig(request, "params", "requestedSchema")
    content = valid_arguments({"inputSchema": schema})
    return {"result": {"action": "decline"} if content is None else {"action": "accept", "content": content}}


def _try_capabilities(context: CheckContext) -> bool:
    mcp = context.open()
    try:
        return not mcp.initialize(context.revision, {"roots": {"listChanged": True}, "sampling": {}}).is_error
    except NoReply:
        return False
    finally:
        context.release(mcp)

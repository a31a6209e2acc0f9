"""What the checks of tools, prompts and completion have in common."""

from collections.abc import Iterator
from typing import TypeVar

from hil.client.reply import Reply, Sent, objects
from hil.client.session import LISTS, ClientSession
from hil.device.context import CheckContext
from hil.errors import NoReply, SkipCheck
from hil.wire.jsonrpc import INVALID_PARAMS, Json, dig
from hil.wire.stateless import MISSING_CAPABILITY
from suites.support.tool_survey import effects

T = TypeVar("T")


def some(found: list[T], why_none: str) -> list[T]:
    """Skips the test if there is nothing to check."""
    if not found:
        raise SkipCheck(why_none)
    return found


def ask(mcp: ClientSession, method: str, params: object, what: str) -> Sent:
    """A request that may well be refused, by the transport too. Silence fails the test."""
    sent = mcp.start(method, params)
    try:
        mcp.reply_to(sent)
    except NoReply as error:
        if not sent.refused:
            raise NoReply(f"{what}: {error}", requirement="jsonrpc.request-answered") from None
    return sent


def call(mcp: ClientSession, name: str, arguments: object, what: str) -> Sent:
    """As `ask`, for a tool. With None, the arguments member is left out."""
    params = {"name": name} if arguments is None else {"name": name, "arguments": arguments}
    return ask(mcp, "tools/call", params, f"{name} with {what}")


def success(sent: Sent) -> Reply | None:
    return next((reply for reply in sent.replies if not reply.refused), None)


def wants_more(reply: Reply) -> bool:
    """Whether the request needs input or a capability that this client does not have."""
    return reply.needs_input or dig(reply.message, "error", "code") == MISSING_CAPABILITY


def unless_invalid_params(sent: Sent, what: str) -> Iterator[str]:
    if not any(reply.error_code == INVALID_PARAMS for reply in sent.replies):
        yield f"{what} got {sent.summary}, not error -32602."


def undeclared_items(mcp: ClientSession, method: str) -> list[Json]:
    """What the device lists although it does not declare the capability."""
    capability, member, _ = LISTS[method]
    if mcp.declares(capability):
        return []
    reply = success(ask(mcp, method, None, method))
    return objects(reply.result.get(member)) if reply else []


def shared_names(mcp: ClientSession, method: str) -> list[str]:
    """One item that comes again on a later page is left to pagination.no-repeats."""
    capability, member, _ = LISTS[method]
    mcp.require(capability)
    first: dict[str, tuple[int, Json]] = {}
    shared = []
    for number, page in enumerate(mcp.pages(method)):
        for item in objects(page.get(member)):
            page_number, earlier = first.setdefault(str(item.get("name")), (number, item))
            if earlier is not item and (page_number == number or earlier != item):
                shared.append(str(item.get("name")))
    return shared


def unannounced_changes(context: CheckContext, mcp: ClientSession, method: str) -> list[str]:
    mcp.require(LISTS[method][0], "listChanged")
    announcement = f"notifications/{method}_changed"
    changers = [e for e in effects(context) if method in e.changed_lists or e.sent(announcement)]
    return [
        f"{effect.name} changed what {method} gives, but no {announcement} came."
        for effect in some(changers, f"no allowed tool changes what {method} gives: allow one that does")
        if not effect.sent(announcement)
    ]


def is_callable(tool: Json) -> bool:
    """Whether it takes a call that is not a task."""
    return bool(dig(tool, "execution", "taskSupport") != "required")

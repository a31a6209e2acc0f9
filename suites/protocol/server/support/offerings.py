"""What the checks of tools, prompts and completion have in common."""

import re
from collections.abc import Callable, Iterable, Iterator

from hil.client.finding import Finding
from hil.client.reply import Reply, Sent, objects
from hil.client.session import LISTS, ClientSession
from hil.device.context import UNANSWERED, CheckContext
from hil.errors import Blocked, CheckPrevented, NoReply
from hil.text import printable
from hil.transports.http.transport import WELL_FORMED
from hil.wire.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Json, dig
from hil.wire.stateless import DISCOVER, MISSING_CAPABILITY
from suites.support.checks import expect_none, some
from suites.support.tool_effect import Effect
from suites.support.tool_survey import effects

MAX_SILENCES = 3
URL_ELICITATION_REQUIRED = -32042
_WRONG_KIND = {  # by resultType: the rules on where it may come
    "task": ("async.tool-calls-only", "async.declared-clients-only"),
    "input_required": ("mrtr.supported-methods",),
}


def ask(mcp: ClientSession, method: str, params: object, what: str) -> Sent:
    """A request that may well be refused, by the transport too. Silence fails the test."""
    return answered(mcp, mcp.start(method, params), what)


def answered(mcp: ClientSession, sent: Sent, what: str) -> Sent:
    """As `ask`, for a request that is on its way."""
    try:
        _require_an_answer(mcp, mcp.reply_to(sent))
    except NoReply as error:
        if not sent.refused:
            raise NoReply(Finding(f"{what}: {error}", sent), requirement=UNANSWERED) from None
    return sent


def _require_an_answer(mcp: ClientSession, reply: Reply) -> None:
    """A task or a request for input where none may come is neither a success nor a refusal."""
    kind = dig(reply.message, "result", "resultType")
    for rule in _WRONG_KIND.get(str(kind), ()):
        for breach in mcp.transcript.breaches.values():
            if breach.requirement == rule:
                raise Blocked(breach.finding, requirement=rule)


def ask_each(
    context: CheckContext, connect: Callable[[], ClientSession], method: str, each_params: list[Json]
) -> list[Sent]:
    """Sends the requests in turn. One that gets no readable reply does not stop the others."""
    mcp, asked, silences = connect(), [], 0
    for params in each_params:
        asked.append(sent := mcp.start(method, params))
        try:
            mcp.reply_to(sent)
        except Blocked:
            pass  # a rule has reported it
        except NoReply as error:
            silences += not sent.delivery.finished
            context.release(mcp)
            if silences > MAX_SILENCES or not context.device.health.answers(context.transport):
                raise NoReply(Finding(_unanswered(sent), sent)) from error
            mcp = connect()
    context.release(mcp)
    return asked


def expect_replies(context: CheckContext, asked: list[Sent], findings: Iterable[str]) -> None:
    """As `expect_none`. A request without a readable reply is reported as that, and prevents a pass."""
    lost = {sent: _why_lost(sent) for sent in asked if not sent.replies}
    for sent, broken in lost.items():
        if broken == UNANSWERED:
            context.report(UNANSWERED, Finding(_unanswered(sent), sent))
    expect_none(findings)
    for broken in lost.values():
        raise CheckPrevented(blocked_by=broken)


def _why_lost(sent: Sent) -> str:
    if sent.unreadable:
        return "jsonrpc.valid-json"
    garbled = sent.delivery.status is None and (sent.delivery.failure or "").startswith("invalid HTTP")
    return WELL_FORMED if garbled else UNANSWERED


def _unanswered(sent: Sent) -> str:
    return f"{sent.subject} got {sent.summary}."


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
        yield Finding(f"{what} got {sent.summary}, not error -32602.", sent)


def require_declarations(context: CheckContext) -> None:
    """The control for a check that something is declared. Without server/discover, nothing can be."""
    if context.stateless and (found := context.discovery()) and found.idle_method != DISCOVER:
        raise CheckPrevented(blocked_by="discover.implemented")


def undeclared_items(mcp: ClientSession, method: str) -> list[Json]:
    """What the device lists although it does not declare the capability."""
    capability, member, _ = LISTS[method]
    if mcp.declares(capability):
        return []
    reply = success(mcp.settle(mcp.start(method)))  # silence is for jsonrpc.method-not-found to report
    return objects(reply.result.get(member)) if reply else []


def sharing_a_name(mcp: ClientSession, method: str) -> list[tuple[Json, Json]]:
    """Or a URI. One item that comes again on a later page is left to pagination.no-repeats."""
    capability, member, key = LISTS[method]
    mcp.require(capability)
    first: dict[str, tuple[int, Json]] = {}
    shared = []
    for number, page in enumerate(mcp.pages(method)):
        for item in objects(page.get(member)):
            page_number, earlier = first.setdefault(str(item.get(key)), (number, item))
            if earlier is not item and (page_number == number or earlier != item):
                shared.append((earlier, item))
    return shared


def unannounced_changes(context: CheckContext, mcp: ClientSession, method: str) -> list[str]:
    mcp.require(LISTS[method][0], "listChanged")
    announcement = f"notifications/{method}_changed"
    changers = [e for e in effects(context) if method in e.changed_lists or e.sent(announcement)]
    some(changers, f"no allowed tool changes what {method} gives: allow one that does")
    return [
        Finding(f"{effect.name} changed what {method} gives, but no {announcement} came.", effect)
        for effect in silent_about(announcement, changers)
    ]


def silent_about(announcement: str, changers: list[Effect]) -> list[Effect]:
    """The calls without this announcement. A stream that could not have brought it prevents the check."""
    silent = [effect for effect in changers if not effect.sent(announcement)]
    if silent and all(effect.unheard for effect in silent):
        raise CheckPrevented(blocked_by=silent[0].unheard)
    return [effect for effect in silent if not effect.unheard]


def unreached_tools(context: CheckContext) -> list[Effect]:
    """All that were tried, if each answers valid arguments with a JSON-RPC error. Otherwise none."""
    codes = {
        effect: dig(effect.reply.message, "error", "code") for effect in effects(context) if effect.reply
    }
    if any(code in (None, URL_ELICITATION_REQUIRED) for code in codes.values()):
        return []
    # A call that is turned down for what the client lacks shows nothing either way.
    return [effect for effect, code in codes.items() if code != MISSING_CAPABILITY]


def was_not_found(effect: Effect) -> bool:
    reply = effect.reply
    if reply is None or not reply.refused:
        return False
    words = reply.words
    # Not as in "Tool failed: sensor not found".
    name = rf"\W{{0,3}}(?:(?:with name |named )?\W?{re.escape(effect.name)}\W{{0,3}})?"
    about_the_tool = rf"(unknown|no such) tool|tool{name}(is |was |does )?not (found|exist|registered)"
    said = re.match(about_the_tool, words.rpartition("error -32602: ")[2], re.IGNORECASE)
    return reply.error_code == METHOD_NOT_FOUND or bool(said)


def doubts_our_arguments(effect: Effect) -> bool:
    """A tool may want more of its arguments than its schema says."""
    code = dig(effect.reply.message, "error", "code") if effect.reply else None
    return code == INVALID_PARAMS and bool(dig(effect.tool, "inputSchema", "properties"))


def require_a_reached_tool(context: CheckContext) -> None:
    if (unreached := unreached_tools(context)) and all(map(doubts_our_arguments, unreached)):
        raise CheckPrevented("every allowed tool refuses our arguments: give some in the profile's hints")
    if unreached:
        raise CheckPrevented(blocked_by="tools.call")


def require_reached(context: CheckContext, name: str) -> None:
    """The control for a check of what one tool does."""
    require_a_reached_tool(context)
    if any(effect.name == name and was_not_found(effect) for effect in effects(context)):
        raise CheckPrevented(blocked_by="tools.call")


def require_a_working_tool(context: CheckContext) -> None:
    """isError is legal, and our arguments may be to blame. But if no call succeeds, no tool was tested."""
    require_a_reached_tool(context)
    results = [(e.name, e.reply) for e in effects(context) if e.reply and not e.reply.is_error]
    if results and all(reply.refused and not reply.needs_input for _, reply in results):
        name, reply = results[0]
        raise CheckPrevented(
            f'no allowed tool gets past isError ({printable(name, 64)} says "{printable(reply.text, 60)}"): '
            "allow one that works, or give [hints.arguments] in a profile"
        )

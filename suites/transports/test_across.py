"""All transports of one device, side by side."""

import contextlib
from collections.abc import Iterator

import pytest

from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import NoReply, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig, is_integer
from suites.support.checks import expect_none
from suites.support.tool_effect import Effect
from suites.support.tool_survey import ANNOUNCEMENT_S, SLOW_S, effects

pytestmark = pytest.mark.conformance

ROUNDS = 3


def _one_on_each(context: CheckContext) -> list[ClientSession]:
    """The one on the test's own transport comes first."""
    found = []
    for name in dict.fromkeys([context.transport, *context.device.transports]):
        with contextlib.suppress(SkipCheck):
            found.append(context.connect(transport=name))
    return found


def _several(context: CheckContext) -> list[ClientSession]:
    if len(context.device.transports) < 2 or len(found := _one_on_each(context)) < 2:
        raise SkipCheck("it needs two transports: if the device has a second, name it in a profile")
    return found


def _quick_calls(context: CheckContext) -> list[Effect]:
    return [effect for effect in effects(context) if effect.succeeded and effect.seconds < SLOW_S]


@requirement("transport.parity")
def test_same_tools_on_every_transport(mcp_context: CheckContext) -> None:
    def offered(mcp: ClientSession) -> Json:
        mcp.require("tools")
        return {tool["name"]: tool.get("inputSchema") for tool in mcp.listing_now("tools/list")}

    first, *others = _several(mcp_context)
    expected = offered(first)
    expect_none(
        f"{other.transport.name} lists other tools than {first.transport.name}."
        for other in others
        if not other.declares("tools") or offered(other) != expected
    )


def _variations(effect: Effect) -> Iterator[Json]:
    """Its arguments, with one of them changed to a neighbouring value that the schema names."""
    for name, value in effect.arguments.items():
        schema = dig(effect.tool, "inputSchema", "properties", name)
        low, high, choices = (dig(schema, keyword) for keyword in ("minimum", "maximum", "enum"))
        if isinstance(choices, list):
            others = [choice for choice in choices if choice != value]
        elif type(value) is int and is_integer(low) and is_integer(high):
            others = [number for number in (value + 1, value - 1) if low <= number <= high]
        else:
            others = [not value] if isinstance(value, bool) else []
        yield from ({**effect.arguments, name: other} for other in others[:1])


def _read(mcp: ClientSession, reader: Effect) -> object:
    return dig(mcp.call_tool(reader.name).message, "result", "content")


def _visible_change(mcp: ClientSession, calls: list[Effect]) -> tuple[Effect, Json, Effect] | None:
    """A tool, other arguments for it, and a tool whose result follows them there and back."""
    readers = [effect for effect in calls if not effect.arguments and not effect.causes]
    for writer in calls:
        for varied in _variations(writer):
            seen = []
            for arguments in (writer.arguments, varied, writer.arguments):
                mcp.call_tool(writer.name, arguments)
                seen.append([_read(mcp, reader) for reader in readers])
            for reader, before, changed, after in zip(readers, *seen, strict=True):
                if before == after != changed:
                    return writer, varied, reader
    return None


@requirement("transport.parity")
def test_same_state_on_every_transport(mcp_context: CheckContext) -> None:
    calls = _quick_calls(mcp_context) if len(mcp_context.device.transports) > 1 else []
    first, *others = _several(mcp_context)
    if (change := _visible_change(first, calls)) is None:
        raise SkipCheck("no allowed tool shows what another has set: allow a setter and a getter")
    writer, varied, reader = change
    before = [_read(other, reader) for other in others]
    first.call_tool(writer.name, varied)
    after = [_read(other, reader) for other in others]
    first.call_tool(writer.name, writer.arguments)
    expect_none(
        f"What {writer.name} set over {first.transport.name} does not show over {other.transport.name}."
        for other, old, new in zip(others, before, after, strict=True)
        if old == new
    )


@requirement("transport.parity")
def test_transports_work_at_once(mcp_context: CheckContext) -> None:
    def answer(mcp: ClientSession, sent: Sent) -> object:
        with contextlib.suppress(NoReply):
            return mcp.reply_to(sent).message.get("result")
        return None

    clients = _several(mcp_context)
    method = "tools/list" if clients[0].declares("tools") else clients[0].idle_method
    alone = [answer(mcp, mcp.start(method)) for mcp in clients]
    for _ in range(ROUNDS):
        started = [mcp.start(method) for mcp in clients]
        expect_none(
            Finding(
                f"With all transports busy, {method} over {mcp.transport.name} got another answer, or none.",
                sent,
            )
            for mcp, sent, expected in zip(clients, started, alone, strict=True)
            if answer(mcp, sent) != expected
        )


def _changes_heard(mcp: ClientSession) -> set[str]:
    return {call["method"] for call in mcp.calls if call["method"].endswith("/list_changed")}


@requirement("transport.notifications")
@pytest.mark.usefixtures("own_connection")
def test_list_change_reaches_every_listener(mcp_context: CheckContext) -> None:
    if len(mcp_context.device.transports) < 2 and mcp_context.transport not in ("sse", "websocket"):
        raise SkipCheck("it needs two listeners: if the device has a second transport, name it in a profile")
    calls = _quick_calls(mcp_context)
    clients = _one_on_each(mcp_context)
    if len(clients) == 1:
        clients.append(mcp_context.connect())
    caller, listeners = clients[0], [mcp for mcp in clients if mcp.listen()]
    # A caller that hears nothing itself cannot know which tools change a list.
    announcing = [call for call in calls if any(method.endswith("/list_changed") for method in call.causes)]
    for mcp in clients:
        mcp.fence()
    for call in announcing or [call for call in calls if not call.causes]:
        caller.call_tool(call.name, call.arguments)
    for mcp in listeners:
        mcp.fence()
    heard = {method for mcp in listeners for method in _changes_heard(mcp)}
    if not heard or len(listeners) < 2:
        raise SkipCheck("no allowed tool makes the device announce a changed list: allow one that does")

    def hears_all(mcp: ClientSession) -> bool:
        return mcp.wait(lambda: _changes_heard(mcp) >= heard, ANNOUNCEMENT_S)

    expect_none(
        f"A client on {mcp.transport.name} missed a list_changed." for mcp in listeners if not hears_all(mcp)
    )

"""Firmware that runs tools in a task of their own goes on answering ping after that task has hung."""

import contextlib
import time

from hil.device.context import CheckContext
from hil.device.health import Health
from hil.device.late_crashes import Culprit, late_window
from hil.device.request_log import tool_of
from hil.errors import DeviceError, SkipCheck
from hil.wire.jsonrpc import decode, dig

STUCK = Health(
    "hung",
    "The device answers other requests, but no longer a tool call that it answered before.",
    is_down=True,
    answers_probes=True,
)

_DEADLINES = 3  # a slow tool may hold up the others for a while


def call_that_stuck(context: CheckContext, started: float) -> Culprit | None:
    """The first call that this test waited for in vain, if a call that used to work now does not either."""
    unanswered = context.unanswered_calls
    own = context.device.requests.between(started, time.monotonic()) if unanswered else []
    first = next((each for each in own if decode(each.payload).value in unanswered), None)
    if first is None:
        return None
    recent = context.device.requests.between(first.at - late_window(context.device), first.at)
    earlier = next((each for each in reversed(recent) if each is not first and tool_of(each.payload)), None)
    return Culprit(first, confirmed=False, earlier=earlier) if tools_are_stuck(context) else None


def tools_are_stuck(context: CheckContext) -> bool:
    """Repeats a call that was answered earlier, if possible of a tool that only reads."""
    device = context.device
    answered = device.endpoints[context.transport].observed.first_requests.answered_calls
    tools = sorted(filter(device.policy.allows, answered), key=device.policy.only_reads, reverse=True)
    if not tools:
        return False
    params = {
        "name": tools[0],
        "arguments": dig(decode(answered[tools[0]]).value, "params", "arguments") or {},
    }
    patience = device.endpoints[context.transport].timeout * _DEADLINES
    with contextlib.suppress(DeviceError, SkipCheck), context.off_the_record() as probe:
        mcp = probe.connect()
        sent = mcp.start("tools/call", params)
        return not mcp.wait(
            lambda: sent.replies or sent.unreadable or mcp.transport.exhausted(sent.delivery), patience
        )
    return False

"""A device that has come to turn every request away is no fault of the checks that meet it."""

import contextlib
import re
import time

from hil.client.session import TABLE_IS_FULL
from hil.client.transcript import Transcript
from hil.device.context import UNANSWERED, CheckContext, Route
from hil.device.health import HANG
from hil.errors import Blocked, CheckPrevented, DeviceError, SkipCheck

_REFUSAL = re.compile(r"HTTP (401|403|5\d\d)\b")
_NOT_LET_IN = (401, 403)
_PAUSE_S = 1.0


def met_a_lasting_refusal(context: CheckContext) -> CheckPrevented | Blocked | None:
    """What to put in place of the check's own result. Resets the device, or gives it up."""
    if _refusal_in(context.transcript) is None:
        return None
    device, monitor = context.device, context.device.health
    context.close_sessions()
    device.end_spare_session()
    if (status := _lasting_status(context)) is None:
        return None
    breaches = context.transcript.breaches
    for key in [key for key in breaches if key[0] == UNANSWERED]:
        del breaches[key]
    if status in _NOT_LET_IN:
        monitor.gone = (
            f"the device has stopped letting us in (HTTP {status}): "
            "give credentials that outlast the run, and lift any lockout"
        )
        return CheckPrevented(monitor.gone)
    finding = f"The device served requests at first, and then answered every one with HTTP {status}."
    context.transcript.judge(HANG, "every request", finding)
    if monitor.reset():
        device.forget_failures()
    else:
        monitor.gone = (
            "the device refuses every request and cannot be reset: add --port or --mcp-reset-command"
        )
    return Blocked(finding, requirement=HANG)


def _lasting_status(context: CheckContext) -> int | None:
    patience = _PAUSE_S if context.device.health.can_reset else context.settings.timeout
    deadline = time.monotonic() + patience
    while (status := _status_for_a_new_client(context)) and time.monotonic() < deadline:
        time.sleep(_PAUSE_S)
    return status


def _status_for_a_new_client(context: CheckContext) -> int | None:
    """None also if no handshake has ever worked, or if only new sessions are refused, as by a full table."""
    probe = CheckContext(context.device, Route(context.transport, context.revision))
    with contextlib.suppress(DeviceError, SkipCheck), contextlib.ExitStack() as stack:
        stack.callback(probe.close_sessions)
        probe.begin(None)
        try:
            probe.connect()
        except Blocked:
            status = _refusal_in(probe.transcript)
            if status is None or any(TABLE_IS_FULL.search(each.text) for each in probe.transcript.entries):
                return None
            mcp = probe.open()
            return status if mcp.settle(mcp.start(mcp.idle_method)).delivery.status == status else None
    return None


def _refusal_in(transcript: Transcript) -> int | None:
    heads = (_REFUSAL.match(entry.text) for entry in transcript.entries if entry.label == "received")
    return next((int(head[1]) for head in heads if head), None)

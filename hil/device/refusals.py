"""A device that has come to turn every request away is no fault of the checks that meet it."""

import contextlib
import re
import time

from hil.client.session import TABLE_IS_FULL
from hil.client.transcript import Transcript
from hil.device.context import UNANSWERED, CheckContext
from hil.device.health import HANG, DeviceGone, Health
from hil.errors import Blocked, CheckPrevented, DeviceError, SkipCheck

_REFUSAL = re.compile(r"HTTP (401|403|5\d\d)\b")
_NOT_LET_IN = (401, 403)
_PAUSE_S = 1.0


def met_a_lasting_refusal(context: CheckContext) -> CheckPrevented | Blocked | None:
    """What to put in place of the check's own result. Resets the device, or gives it up."""
    if _refusal_in(context.transcript) is None:
        return None
    context.close_sessions()
    error: CheckPrevented | Blocked
    try:
        if (health := lasting_refusal(context)) is None:
            return None
        context.transcript.judge(HANG, "every request", health.finding)
        error = Blocked(health.finding, requirement=HANG)
        context.device.health.recover(health)
    except DeviceGone as gone:
        error = gone
    breaches = context.transcript.breaches
    for key in [key for key in breaches if key[0] == UNANSWERED]:
        del breaches[key]
    return error


def lasting_refusal(context: CheckContext) -> Health | None:
    """Close your sessions first. Raises DeviceGone if it is our credentials that the device refuses."""
    if (status := _lasting_status(context)) is None:
        return None
    if status in _NOT_LET_IN:
        context.device.health.gone = reason = (
            f"the device has stopped letting us in (HTTP {status}): "
            "give credentials that outlast the run, and lift any lockout"
        )
        raise DeviceGone(reason)
    finding = f"The device served requests at first, and then answered every one with HTTP {status}."
    return Health("hung", finding, is_down=True, answers_probes=True)


def _lasting_status(context: CheckContext) -> int | None:
    patience = _PAUSE_S if context.device.health.can_reset else context.settings.timeout
    deadline = time.monotonic() + patience
    while (status := _status_for_a_new_client(context)) and time.monotonic() < deadline:
        time.sleep(_PAUSE_S)
    return status


def _status_for_a_new_client(context: CheckContext) -> int | None:
    """None also if no handshake has ever worked, or if only new sessions are refused, as by a full table."""
    with contextlib.suppress(DeviceError, SkipCheck), context.off_the_record() as probe:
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

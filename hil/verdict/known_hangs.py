"""Keeps a device that cannot be reset from every input of a kind that is known to hang it.

The run that found the hang ended there, so its entry names only the first of the checks that provoke it.
"""

from functools import partial

from hil.device.context import CheckContext
from hil.device.device import Device
from hil.device.health import HANG
from hil.errors import CheckPrevented
from hil.verdict.crash_inputs import input_kind
from hil.verdict.renames import known_failures_of
from hil.wire.stateless import DISCOVER

_ON = f"{HANG}/on "
_TOO_WIDE = f"{_ON}tools/call"  # a call that names no tool


def keep_from_known_hangs(context: CheckContext, *, is_packaged: bool) -> None:
    """Call it before each test. A user's own test sends what it means to."""
    device = context.device
    is_guarded = is_packaged and context.profile.known_failures and not device.health.can_reset
    listed = known_failures_of(device) if is_guarded else []
    hangs = {
        known.name
        for known in listed
        if known.name.startswith(_ON) and known.name != _TOO_WIDE
        if not known.transports or context.transport in known.transports
    }
    for cause in hangs:  # if it names a tool, a check that tries them all then goes on with the others
        device.withdraw(cause.removeprefix(_ON))
    for endpoint in device.endpoints.values():
        endpoint.observed.first_requests.screen = partial(_screen, device, hangs) if hangs else None


def _screen(device: Device, hangs: set[str], payload: bytes) -> None:
    """Raises if a hang on this payload would be put down to one of those."""
    text = payload.decode(errors="backslashreplace")
    if f'"{DISCOVER}"' in text:  # it comes before all else, so it has an entry of its own if it does harm
        return
    if hangs.intersection(input_kind(HANG, [("sent", text)], device.capabilities).wider):
        raise CheckPrevented("such input is known to hang the device", blocked_by=HANG)

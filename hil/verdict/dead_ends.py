"""Keeps a device that cannot be reset from every input of a kind that it is known not to come back from.

The run that found such a hang or crash ended there, so its entry names only the first check that provokes it.
"""

from functools import partial

from hil.device.context import CheckContext
from hil.device.device import Device
from hil.device.health import CRASH, HANG
from hil.errors import CheckPrevented
from hil.verdict.advice import recognise
from hil.verdict.crash_inputs import input_kind
from hil.verdict.known_failures import ends_the_run
from hil.verdict.renames import known_failures_of
from hil.wire.stateless import DISCOVER

_TOO_WIDE = "/on tools/call"  # a call whose tool could not be made out


def keep_from_dead_ends(context: CheckContext, *, is_packaged: bool) -> None:
    """Call it before each test. A user's own test sends what it means to."""
    device = context.device
    is_guarded = is_packaged and context.profile.known_failures and not device.health.can_reset
    causes = {
        known.name
        for known in (known_failures_of(device) if is_guarded else ())
        if ends_the_run(known) and not known.name.endswith(_TOO_WIDE)
        if not known.transports or context.transport in known.transports
    }
    for cause in causes:  # if it names a tool, a check that tries them all then goes on with the others
        if subject := cause.partition("/on ")[2]:
            device.withdraw(subject)
    for endpoint in device.endpoints.values():
        endpoint.observed.first_requests.screen = partial(_screen, device, causes) if causes else None


def _screen(device: Device, causes: set[str], payload: bytes) -> None:
    """Raises if going down on this payload would be put down to one of those."""
    text = payload.decode(errors="backslashreplace")
    if f'"{DISCOVER}"' in text:  # it comes before all else, so it has an entry of its own if it does harm
        return
    for requirement in (HANG, CRASH):
        names = input_kind(requirement, [("sent", text)], device.capabilities).wider
        if found := recognise(requirement, "", "", text, ""):
            names += (found[0].id,)
        if met := causes.intersection(names):
            listed_as = min(met).partition("/")[0]
            raise CheckPrevented("such input is known to take the device down", blocked_by=listed_as)

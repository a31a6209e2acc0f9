"""A crash or hang on one session too many is one failure, and no fault of the test that meets it."""

import time

from hil.client.session import initialize_params
from hil.device.context import CheckContext
from hil.device.device import Device
from hil.device.late_crashes import Culprit
from hil.device.request_log import SentRequest
from hil.device.restart_signs import Greeter
from hil.transports.first_requests import SESSION_OVERFLOW
from hil.transports.streamable_http import StreamableHttp
from hil.wire.jsonrpc import decode, dig

_MOST_SESSIONS = 65
_MAX_OVERFLOWS = 5  # a few checks may go past the limit, but more show that DELETE makes no room


def take_suspect(context: CheckContext) -> Culprit | None:
    """A plain handshake, if it was the first request to go unanswered."""
    endpoint = context.device.endpoints.get(StreamableHttp.name)
    if endpoint is None or (payload := endpoint.observed.first_requests.take_lost_handshake()) is None:
        return None
    params = dig(decode(payload).value, "params")
    version, capabilities = dig(params, "protocolVersion"), dig(params, "capabilities")
    if not isinstance(capabilities, dict) or params != initialize_params(str(version), capabilities):
        return None
    sender = context.device.requests.sender
    request = SentRequest(time.monotonic(), payload, StreamableHttp.name, context.revision, sender)
    return Culprit(request, False, SESSION_OVERFLOW)


def confirm(device: Device, suspect: Culprit) -> Culprit | None:
    """Opens sessions on a device that is back, and notes how many it bears. May raise as `recover` does."""
    endpoint, capacity = device.endpoints[StreamableHttp.name], device.capacity
    greeter, held = Greeter(StreamableHttp.name, endpoint, device.policy), 0
    endpoint.observed.first_requests.take_lost_handshake()
    capacity.postponed = []
    while held < _MOST_SESSIONS and (mcp := greeter.open()):
        mcp.close()
        held += 1
    if endpoint.observed.first_requests.take_lost_handshake() is None:
        capacity.delete_postponed()
        return None
    waiting, capacity.postponed = capacity.postponed, None  # a device that is down would keep each waiting
    health = device.health.assess(StreamableHttp.name, disturbed=True)
    if health.state == "alive":
        capacity.postponed = waiting
        capacity.delete_postponed()
        return None
    if not device.health.recover(health).broke:
        return None
    capacity.sessions = max(held, 1)
    device.overflows += 1
    return Culprit(suspect.request, True, SESSION_OVERFLOW)


def abort_reason(device: Device) -> str | None:
    return "new sessions keep taking the device down" if device.overflows >= _MAX_OVERFLOWS else None

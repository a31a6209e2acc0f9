"""A crash or hang on a request that many tests send, such as ping, is one failure and no test's fault."""

import contextlib
import time

from hil.client.dispatcher import INITIALIZED
from hil.client.idle import other_idle_method
from hil.device.context import CheckContext, Route
from hil.device.device import Device
from hil.device.health import CRASH
from hil.device.late_crashes import Culprit, send_again
from hil.device.request_log import SentRequest
from hil.device.restart_signs import Greeter, answer_in_unknown_session
from hil.errors import SkipCheck, Violation
from hil.transports.first_requests import UNKNOWN_SESSION
from hil.wire.stateless import DISCOVER

_MAX_SUSPECTS = 2  # the device may simply ignore the first
# The rest is a user's own doing.
_SENT_FOR_ANY_TEST = (DISCOVER, INITIALIZED, UNKNOWN_SESSION, "ping", "tools/list")


def take_suspects(context: CheckContext) -> list[Culprit]:
    """The shared requests that the device has never answered, of those since the last call."""
    sender, now = context.device.requests.sender, time.monotonic()
    return [
        Culprit(SentRequest(now, each.payload, transport, context.revision, sender), False, each.name)
        for transport, endpoint in context.device.endpoints.items()
        for each in endpoint.observed.first_requests.take_unanswered()
        if sender.is_packaged or each.name in _SENT_FOR_ANY_TEST
    ][:_MAX_SUSPECTS]


def confirm(device: Device, suspect: Culprit) -> Culprit | None:
    """Sends it alone to a device that is back. May raise as `recover` does."""
    monitor, endpoint = device.health, device.endpoints[suspect.request.transport]
    tries, idle_method = endpoint.observed.first_requests, endpoint.idle_method
    endpoint.idle_method = other_idle_method(idle_method, suspect.shared)  # for the signs of a restart
    tries.fatal[suspect.shared] = CRASH  # their handshakes must not send it either
    monitor.watch()
    del tries.fatal[suspect.shared]
    tries.take_unanswered()
    if suspect.shared == DISCOVER:  # its headers may be what matters, and no session has them
        context = CheckContext(device, Route(suspect.request.transport))
        with contextlib.closing(context.open_stateless()) as mcp, contextlib.suppress(Violation, SkipCheck):
            mcp.probe(suspect.request.payload)
    elif suspect.shared != UNKNOWN_SESSION:
        send_again(device, suspect.request)
    elif session := Greeter(suspect.request.transport, endpoint, device.policy).open():
        answer_in_unknown_session(session)
        session.close()
    unanswered = [each.name for each in tries.take_unanswered()]
    endpoint.idle_method = other_idle_method(idle_method, suspect.shared)
    health = monitor.assess(suspect.request.transport, disturbed=True)
    if health.state != "alive" and monitor.recover(health).broke and unanswered[:1] == [suspect.shared]:
        return Culprit(suspect.request, True, suspect.shared)
    endpoint.idle_method = idle_method
    return None

"""Every test ends its sessions, so a DELETE that takes the device down would be laid to them all."""

import contextlib
import time
from collections.abc import Callable, Iterator

from hil.client.session import ClientSession
from hil.device.console_signs import ConsoleSigns
from hil.device.health import DeviceGone, Health
from hil.device.restart_signs import BUSY, Greeter, idle_answer
from hil.errors import BenchError, DeviceError
from hil.transports.first_requests import DELETE
from hil.transports.streamable_http import DELETE_WAIT_S, StreamableHttp

ON_DELETE = "deleting a session"  # the case of such a crash or hang

_RESTARTS = "The device goes down, or loses every session, when one session is deleted."
_PAUSES_S = (0.1, 1.0)  # before the first test, and after the first restart


class DeleteTrial:
    """Tries a DELETE by itself, between tests."""

    def __init__(
        self, console: ConsoleSigns, look: Callable[[], Health | None], recover: Callable[[Health], Health]
    ) -> None:
        self.is_due = True
        self.has_deleted = False  # the sessions that found the device, and nothing was sent since
        self.harm: Health | None = None  # what a DELETE did to the device, until it is reported
        self._console, self._look, self._recover = console, look, recover
        self._pauses = list(_PAUSES_S)

    def run(self, greeter: Greeter) -> None:
        observed, capacity = greeter.endpoint.observed, greeter.endpoint.capacity
        has_deleted, self.has_deleted = self.has_deleted, False
        can_tell = has_deleted or not self._console.vouches
        if observed.avoid_delete or not (can_tell and self.is_due and self._pauses):
            return
        self.is_due, pause = False, self._pauses.pop(0)
        time.sleep(pause)  # for the last DELETE to take effect
        capacity.postponed = []
        trouble = self._look()
        harm = trouble if has_deleted else None
        if not (trouble or self._console.vouches) and _delete_restarts(greeter, pause):
            harm = self._console.health() or Health("restarted", _RESTARTS)
        if harm and harm.broke:
            self.harm, observed.first_requests.fatal[DELETE], observed.avoid_delete = harm, harm.broke, True
        capacity.delete_postponed()
        if self.harm:
            with contextlib.suppress(BenchError, DeviceError, DeviceGone):
                self.harm = self._recover(self.harm)
                if trouble and self._look():  # the control: our look is a handshake, which may be why
                    self.harm, observed.avoid_delete, capacity.keeps_sessions = None, False, False
                    del observed.first_requests.fatal[DELETE]


def _delete_restarts(greeter: Greeter, pause: float) -> bool:
    """Ends one session and looks at another. Later ones are left open if a DELETE does harm."""
    observed = greeter.endpoint.observed
    refusals = observed.refusals
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(contextlib.closing(mcp)) for mcp in _two_sessions(greeter)]
        if not sessions or not isinstance(ended := sessions[-1].transport, StreamableHttp):
            return False
        if ended.session_id is None or (before := idle_answer(sessions[0])) is None:
            return False
        if idle_answer(sessions[0]) != before:  # the control: that request may be what does harm
            return False
        refused_anyway = observed.refusals > refusals
        deletion = ended.start("DELETE")
        in_time = ended.wait(lambda: deletion.finished, min(greeter.endpoint.timeout, DELETE_WAIT_S))
        deletion.close()
        time.sleep(pause)
        after = idle_answer(sessions[0])
        is_apart = getattr(sessions[0].transport, "session_id", None) != ended.session_id
        was_served = before == (200, True)  # not so if the second session has pushed it out
        lost = is_apart and was_served and after != before and (after is None or after[0] not in BUSY)
        restarts = lost or (observed.refusals > refusals and not refused_anyway)
        observed.avoid_delete = restarts or not in_time
        return restarts


def _two_sessions(greeter: Greeter) -> Iterator[ClientSession]:
    for _ in range(2):
        if (mcp := greeter.open()) is None:
            return
        yield mcp

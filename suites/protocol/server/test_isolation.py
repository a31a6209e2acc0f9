"""One client builds up state, and another does all that a client can. The first must notice nothing."""

import contextlib
import random
import time
from collections.abc import Callable

import pytest

from hil.client.dispatcher import INITIALIZED
from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession, initialize_params
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.transports.streamable_http import StreamableHttp
from suites.protocol.server.support.arrivals import pause
from suites.protocol.server.support.client_state import SESSION, ClientState, require_own_sessions
from suites.protocol.server.support.other_clients import has_separate_sessions
from suites.protocol.server.tasks.support.calls import wind_up
from suites.protocol.server.tasks.support.survey import start
from suites.support.checks import expect_none
from suites.support.full_client import full_client

pytestmark = pytest.mark.conformance

QUICK_ORDERS, NIGHTLY_ORDERS = 1, 8
CONNECTS, LEAVES = "connects", "ends its session"


@requirement("session.undisturbed")
def test_client_notices_nothing_of_another(mcp_context: CheckContext) -> None:
    if not has_separate_sessions(mcp_context):
        raise SkipCheck(f"all clients share one session on {mcp_context.transport}")
    pair = _Pair(mcp_context)
    for seed in range(NIGHTLY_ORDERS if mcp_context.settings.nightly else QUICK_ORDERS):
        steps = random.Random(seed).sample(list(pair.steps), len(pair.steps))
        # All steps first, since looking after each would be slow on a device that is well.
        if pair.lost_after(steps):
            expect_none(pair.trace(steps))


class _Pair:
    """The first client with its state, and the steps of the other."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._first = first = ClientState(context)
        self._other: ClientSession | None = None
        self._evidence: list[Sent] = []  # of the latest loss
        self._seconds = 0.0  # that the latest steps took
        transport = first.mcp.transport
        if isinstance(transport, StreamableHttp) and transport.session_id is None:
            raise SkipCheck("the device issues no session ids")
        if not (first.parts or isinstance(transport, StreamableHttp)):
            raise SkipCheck("the device keeps no tasks, subscriptions or log level that we can see")
        try:
            other = self._connect()
        except Violation:
            raise SkipCheck("the device takes no second client") from None
        require_own_sessions(first.mcp, other)
        self.steps: dict[str, Callable[[ClientSession], object]] = {
            "repeats initialize": self._repeat_initialize,
            "repeats notifications/initialized": lambda other: other.notify(INITIALIZED),
            "cancels a request with the same id": self._cancel_same_id,
            "opens a stream": lambda other: other.listen(),
            LEAVES: lambda _: self._leave(),
        }
        if first.mcp.declares("logging"):
            self.steps["sets its log level"] = lambda other: other.set_log_level("emergency")
        if first.trigger:
            self.steps["subscribes and unsubscribes"] = self._subscribe_briefly
        if call := first.task_call:
            self.steps["starts and cancels a task"] = lambda other: wind_up(other, start(other, *call))

    def lost_after(self, steps: list[str], idle: float = 0.0) -> list[str]:
        """After a loss, both clients are new."""
        context, started = self._context, time.monotonic()
        for step in steps:
            with contextlib.suppress(Violation, SkipCheck):  # its own replies are for other checks
                other = self._connect()
                if step != CONNECTS:
                    self.steps[step](other)
        pause(self._first.mcp, idle)
        self._seconds = time.monotonic() - started
        if not (lost := self._first.lost()):
            return []
        self._evidence = [*(self._other.history[-1:] if self._other else ()), *self._first.evidence]
        self._leave()
        context.release(self._first.mcp)
        if not context.device.health.answers(context.transport):
            raise Violation("The device stopped answering while it had two clients.")
        context.device.health.excuse_lost_sessions()
        self._first = ClientState(context)
        return lost

    def trace(self, steps: list[str]) -> list[Finding]:
        """Names each step that does harm by itself, or else the whole order."""
        self._leave()
        findings = self._confirmed([CONNECTS])  # which every other step would repeat
        findings = findings or [finding for step in steps for finding in self._confirmed([step])]
        return findings or self._confirmed(steps)

    def _confirmed(self, steps: list[str]) -> list[Finding]:
        """What is lost twice after these steps, and not in as long without them."""
        if not (lost := self.lost_after(steps)):
            return []
        again, evidence = self.lost_after(steps), self._evidence
        by_itself = self.lost_after([], self._seconds)
        lost = [part for part in lost if part in again and part not in by_itself]
        if SESSION in lost and (len(steps) > 1 or self._context.device.capacity.sessions):
            return []  # a full table may end the oldest session
        if SESSION in lost and steps[0] in (CONNECTS, LEAVES):
            over_http = self._context.transport == "streamable-http"
            raise CheckPrevented(blocked_by="session.isolated" if over_http else "transport.client-limit")
        return [
            Finding(f"When another client {', then '.join(steps)}, the first loses its {part}.", *evidence)
            for part in lost
        ]

    def _connect(self) -> ClientSession:
        self._other = self._other or full_client(self._context)
        return self._other

    def _leave(self) -> None:
        if self._other is not None:
            self._context.release(self._other)
        self._other = None

    def _repeat_initialize(self, other: ClientSession) -> None:
        other.settle(other.start("initialize", initialize_params(other.revision, other.client_capabilities)))

    def _cancel_same_id(self, other: ClientSession) -> None:
        """Ids are a session's own, so this names nothing of the first client's."""
        requests = [sent for sent in self._first.mcp.history if sent.requests]
        sent = next((each for each in requests if "task" in each.requests[0].get("params", {})), requests[-1])
        other.notify("notifications/cancelled", {"requestId": sent.requests[0]["id"]})

    def _subscribe_briefly(self, other: ClientSession) -> None:
        for uri in other.subscribe([self._first.trigger.uri] if self._first.trigger else []):
            other.unsubscribe(uri)

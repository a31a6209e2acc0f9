"""A client that has built up state on the device, and can tell which parts of it are gone."""

import contextlib
import time
from collections.abc import Callable

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.transports.streamable_http import StreamableHttp
from suites.protocol.server.support.watching import Trigger, announced, watch
from suites.protocol.server.tasks.support.calls import get, status_of
from suites.protocol.server.tasks.support.survey import quickest, start
from suites.support.full_client import full_client
from suites.support.tool_survey import ANNOUNCEMENT_S, causing

SESSION, STREAM, TASK, SUBSCRIPTION, LOG_LEVEL = "session", "stream", "task", "subscription", "log level"
LOG = "notifications/message"


def update_trigger(context: CheckContext) -> Trigger:
    """Skips the test if nothing makes the device announce a change to a resource."""
    if (trigger := watch(context).trigger) is None:
        raise SkipCheck(
            "no allowed tool makes the device announce a change to a resource: allow one that does"
        )
    return trigger


def require_own_sessions(*clients: ClientSession) -> None:
    ids = [each.transport.session_id for each in clients if isinstance(each.transport, StreamableHttp)]
    if len(set(ids)) < len(ids):
        raise CheckPrevented(blocked_by="session.id-unique")


def is_told(context: CheckContext, mcp: ClientSession, trigger: Trigger) -> bool:
    trigger.fire(context, mcp)
    return announced(mcp, trigger.uri)


class ClientState:
    """Holds each kind of state that the device offers, and that was seen to work before anything else."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self.trigger: Trigger | None = None
        self.evidence: list[Sent] = []  # the requests that showed the latest losses
        self.task_call = self._log_call = None
        # These may open sessions of their own, so they come before ours.
        with contextlib.suppress(SkipCheck, Violation):
            self.trigger = update_trigger(context)
        with contextlib.suppress(SkipCheck, Violation):
            self.task_call = quickest(context)
        with contextlib.suppress(SkipCheck, Violation):
            context.require("logging")
            self._log_call = causing(context, LOG)
        self.mcp = full_client(context)
        self._probes: dict[str, Callable[[], bool]] = {}
        for build in (self._listen, self._start_task, self._subscribe, self._set_level):
            with contextlib.suppress(SkipCheck, Violation):  # each has checks of its own
                build()
        self._probes = {part: probe for part, probe in self._probes.items() if _holds(probe)}

    @property
    def parts(self) -> list[str]:
        return list(self._probes)

    def lost(self) -> list[str]:
        """With the session, all else goes too, and is not named."""
        lost, self.evidence = [], []
        for part, probe in {SESSION: self._is_served, **self._probes}.items():
            if SESSION not in lost and not _holds(probe):
                lost.append(part)
                self.evidence.append(self.mcp.history[-1])
        return lost

    def _is_served(self) -> bool:
        sent = self.mcp.start(self.mcp.idle_method)
        self.mcp.reply_to(sent, grace=False)
        return sent.delivery.refusal is None

    def _listen(self) -> None:
        transport = self.mcp.transport
        if self.mcp.listen() and isinstance(transport, StreamableHttp) and (stream := transport.stream):
            self._probes[STREAM] = lambda: not stream.finished

    def _start_task(self) -> None:
        if not self.task_call:
            return
        started, task_id = time.monotonic(), start(self.mcp, *self.task_call)
        ttl = get(self.mcp, task_id).result.get("ttl")

        def is_kept() -> bool:
            found = status_of(get(self.mcp, task_id)) not in (None, "cancelled")
            return found or (isinstance(ttl, int | float) and (time.monotonic() - started) * 1000 >= ttl)

        self._probes[TASK] = is_kept

    def _subscribe(self) -> None:
        if (trigger := self.trigger) and self.mcp.subscribe([trigger.uri]):
            self._probes[SUBSCRIPTION] = lambda: (
                self.mcp.listen() and is_told(self._context, self.mcp, trigger)
            )

    def _set_level(self) -> None:
        if not ((effect := self._log_call) and self.mcp.set_log_level("debug")):
            return

        def logs() -> bool:
            self.mcp.listen()
            self.mcp.take_calls()
            # Twice, since a tool that switches logging on may switch it off when called again.
            for patience in (0, ANNOUNCEMENT_S):
                self.mcp.call_tool(effect.name, effect.arguments)
                if self.mcp.wait(lambda: self.mcp.received(LOG), patience):
                    return True
            return False

        self._probes[LOG_LEVEL] = logs


def _holds(probe: Callable[[], bool]) -> bool:
    try:
        return probe()
    except Violation:
        return False

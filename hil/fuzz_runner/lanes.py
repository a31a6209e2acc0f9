"""The run's device, as the threads of a fuzzer that overlaps its cases see it."""

import contextlib
import socket
from dataclasses import replace

from hil.client.session import ClientSession
from hil.device.capacity import count_sessions, count_sockets
from hil.device.context import CheckContext, Route
from hil.errors import SkipCheck, Violation
from hil.fuzz.demands import Limits
from hil.fuzz.target import Disturbed, Symptom
from hil.fuzz_runner.target import DeviceTarget, Gauge
from hil.perf.callers import HttpCaller
from hil.perf.load import concurrently
from hil.perf.operations import Operation
from hil.transports.capacity import Capacity
from hil.transports.rate_limit import RateLimit
from hil.transports.streamable_http import StreamableHttp
from hil.wire.jsonrpc import Json

_MOST_SOCKETS = 7  # what ESP-IDF's server has by default
_MOST_SESSIONS = 8
_SESSIONS_OF_OUR_OWN = 2  # the lasting one, and the one that tells of a restart
_TRIAL_DEADLINE_S = 2.0
_TRIAL_CALLS = 2  # on each connection
_BACKLOG_FULL_S = 0.5  # TCP tries again after a second
_INTERRUPTED_S = 0.05


class Lanes:
    """Finds out how much the device takes at once, and makes a target for each thread."""

    def __init__(self, outer: CheckContext, target: DeviceTarget, gauge: Gauge) -> None:
        self._outer, self._target, self._gauge = outer, target, gauge

    def lane(self) -> "Lane":
        return Lane(self._outer, self._gauge)

    def limits(self) -> Limits:
        """A socket stays spare, as the device may still hold one that we have closed."""
        outer, target = self._outer, self._target
        if not issubclass(target.transport, StreamableHttp) or outer.device.capacity.sockets:
            return Limits()
        trial = CheckContext(outer.device, Route(outer.transport, outer.revision))
        timeout = target.timeout
        target.hurry(min(timeout, _TRIAL_DEADLINE_S))
        try:
            trial.begin(None)
            mcp = trial.connect()
            most = min(outer.profile.limits.sockets or _MOST_SOCKETS, _MOST_SOCKETS)
            kept = count_sockets(mcp, most)
            sockets = kept or _count_brief_connections(mcp, most)
            if sockets <= 2:
                return Limits()
            shares_state = not (mcp.stateless or getattr(mcp.transport, "session_id", None))
            sessions = _MOST_SESSIONS if mcp.stateless or shares_state else self._sessions(trial, mcp)
            return Limits(sockets - 1, sessions, kept > 0, shares_state, trial.device.capacity.keeps_sessions)
        except (Violation, SkipCheck):
            return Limits()
        finally:
            trial.close_sessions()
            target.hurry(timeout)

    def _sessions(self, trial: CheckContext, mcp: ClientSession) -> int:
        if trial.device.capacity.sessions:
            return 0
        shown = count_sessions(mcp, trial.open, _MOST_SESSIONS) or _MOST_SESSIONS
        return max(shown - _SESSIONS_OF_OUR_OWN, 0)


def _count_brief_connections(mcp: ClientSession, most: int) -> int:
    """For a device that closes each one. Those that it cannot serve yet may wait in its backlog."""
    shown, idle, alone_s = 0, Operation("", mcp.idle_method), 0.0
    for count in sorted({1, min(4, most), most}):
        with contextlib.ExitStack() as stack:
            callers = [
                stack.enter_context(contextlib.closing(HttpCaller(mcp, quick_ack=True, waits=True)))
                for _ in range(count)
            ]
            burst = concurrently(callers, idle, _TRIAL_DEADLINE_S, _TRIAL_CALLS)
        alone_s = alone_s or burst.seconds
        is_served = all(each.calls == _TRIAL_CALLS for each in burst.rounds)
        if not is_served or burst.seconds > count * alone_s + _BACKLOG_FULL_S:
            break
        shown = count
    return shown


class _Guest(StreamableHttp):
    """Connections in another client's session, which outlasts them."""

    def close(self) -> None:
        self.client.close()  # so that no late response names the session again
        self._sessions_seen.pop(self.session_id or "", None)
        super().close()


class Lane(DeviceTarget):
    """It shares no socket and no deadline with other threads, and leaves the device's health alone."""

    def __init__(self, outer: CheckContext, gauge: Gauge) -> None:
        super().__init__(outer, gauge)
        self.console_lag = 0.0
        self._endpoint = outer.device.endpoints[outer.transport]
        self._lent: ClientSession | None = None
        self._open: list[StreamableHttp] = []
        self._is_interrupted = False

    @property
    def can_reset(self) -> bool:
        return True  # so that no case is followed by a look at the device

    def lend(self, main: ClientSession) -> None:
        self._endpoint = replace(main.transport.endpoint, capacity=Capacity(rate_limit=RateLimit(budget_s=0)))
        self._lent, self.timeout, self._is_interrupted = main, self._endpoint.timeout, False

    def connect(self, capabilities: Json | None = None, *, greet: bool = True) -> ClientSession:
        mcp = self._context.open()
        mcp.reconnect(self._endpoint)
        if self._lent is not None:
            mcp.transport = _Guest(self._endpoint, mcp.dispatcher)
        mcp.speak(self._context.revision)
        assert isinstance(mcp.transport, StreamableHttp)
        self._open.append(mcp.transport)
        if self._lent is not None:
            mcp.share_session(self._lent)
            self._lent = None
        elif greet:
            try:
                if mcp.join(self._context.revision, capabilities).is_error:
                    raise Disturbed
            except BaseException:
                self.release(mcp)
                raise
        return mcp

    def release(self, mcp: ClientSession) -> None:
        assert isinstance(mcp.transport, StreamableHttp)
        self._open.remove(mcp.transport)
        super().release(mcp)

    def connect_ahead(self, mcp: ClientSession) -> None:
        assert isinstance(mcp.transport, StreamableHttp)
        mcp.transport.client.connect_ahead()

    def drop_idle(self) -> None:
        for transport in self._open:
            transport.client.drop_idle()

    def interrupt(self) -> None:
        self._is_interrupted, self._endpoint.timeout = True, _INTERRUPTED_S
        for transport in [*self._open]:
            for connection in filter(None, [each.socket for each in transport.client.open_exchanges]):
                with contextlib.suppress(OSError):  # the plain socket's method, which leaves TLS alone
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def hurry(self, timeout: float) -> None:
        self.timeout = self._endpoint.timeout = _INTERRUPTED_S if self._is_interrupted else timeout

    def watch(self) -> None:
        pass

    def crash(self, wait: float = 0.0) -> Symptom | None:
        if self._is_interrupted:
            raise Disturbed
        return None

    def examine(self, *, patient: bool) -> Symptom | None:
        raise Disturbed

"""The run's device, as the fuzzer sees it."""

import time
from collections.abc import Callable
from functools import partial

from hil.client.session import ClientSession
from hil.device.console_signs import console_excerpt
from hil.device.context import CheckContext, Route
from hil.device.health import CONSOLE_LAG_S, Health
from hil.device.late_crashes import Culprit, Tracer, delayed_call, does_work, is_starvation
from hil.device.refusals import lasting_refusal
from hil.device.stuck_tools import STUCK, tools_are_stuck
from hil.errors import BenchError, DeviceError, SkipCheck, Violation
from hil.fuzz.target import CRASH, HANG, Symptom
from hil.text import printable
from hil.transports import TRANSPORTS
from hil.transports.duplex import SURELY_FITS_BYTES
from hil.wire.jsonrpc import Json

# Given a session, a way to read the free heap. Raises SkipCheck if the device does not tell it.
Gauge = Callable[[CheckContext, ClientSession], Callable[[], int]]

_SLOW_TOOL_DEADLINES = 4


class DeviceTarget:
    """The fuzzer's `Target` for the run's device."""

    def __init__(self, outer: CheckContext, gauge: Gauge) -> None:
        """It has a record of its own, as most rules do not hold for what the fuzzer sends."""
        self._context = CheckContext(outer.device, Route(outer.transport, outer.revision))
        self._context.begin(None)
        self._device, self._gauge = outer.device, gauge
        self._read_heap: tuple[ClientSession, Callable[[], int]] | None = None
        self._tells_heap = True
        self._monitor, self._restarts_before = outer.device.health, outer.device.health.restarts
        self._health = Health()
        self._case_started = 0.0
        self._trace: Callable[[], Culprit | None] | None = None  # for the latest crash
        self.transport = TRANSPORTS[outer.transport].over(outer.device.endpoints[outer.transport])
        self.transcript = self._context.transcript
        self.transcript.breaches.clear()
        self.console_lag = CONSOLE_LAG_S if outer.device.console_lags else 0.0
        self.timeout = outer.settings.timeout
        self.request_bytes = (outer.profile.limits.request_bytes or SURELY_FITS_BYTES + 1) - 1

    @property
    def can_reset(self) -> bool:
        return self._monitor.can_reset

    @property
    def is_gone(self) -> bool:
        return self._monitor.gone is not None

    @property
    def restarts(self) -> int:
        return self._monitor.restarts - self._restarts_before

    def connect(self, capabilities: Json | None = None, *, greet: bool = True) -> ClientSession:
        """Raises Violation if the handshake fails."""
        mcp = self._context.open()
        if not greet:
            return mcp
        try:
            if mcp.join(self._context.revision, capabilities).is_error:
                raise Violation("The handshake was refused.")
            if not mcp.transport.finishes_deliveries:
                mcp.fence()  # so that no later error can be about the handshake
        except Violation:
            self.release(mcp)
            raise
        return mcp

    def release(self, mcp: ClientSession) -> None:
        self._context.release(mcp)

    def close(self) -> None:
        self._context.close_sessions()

    def hurry(self, timeout: float) -> None:
        self.timeout = self._device.endpoints[self._context.transport].timeout = timeout

    def watch(self) -> None:
        self._case_started = time.monotonic()
        self._monitor.watch(may_hold_a_connection=True)

    def crash(self, wait: float = 0.0) -> Symptom | None:
        health = self._monitor.console.health(wait)
        return self._symptom(health) if health else None

    def examine(self, *, patient: bool) -> Symptom | None:
        deadlines = _SLOW_TOOL_DEADLINES if patient else 1
        health = self._monitor.assess(self._context.transport, disturbed=True, deadlines=deadlines)
        return None if health.state == "alive" else self._symptom(health)

    def examine_refusal(self) -> Symptom | None:
        health = lasting_refusal(self._context)
        return self._symptom(health) if health else None

    def examine_tools(self) -> Symptom | None:
        return self._symptom(STUCK) if tools_are_stuck(self._context) else None

    def restart(self) -> None:
        health, self._health = self._monitor.console.health() or self._health, Health()
        if is_starvation(health):
            self._trace = Tracer(self._device, health, self._case_started).culprit
        elif _may_be_delayed(health):
            # Cases that overlap have one start, which may lie thousands of calls back.
            sent = self._device.requests.between(self._case_started, time.monotonic())
            since = next((each.at for each in reversed(sent) if does_work(each)), self._case_started)
            self._trace = partial(delayed_call, self._device, self._monitor.recovered_at, since)
        if health.state != "alive":
            self._monitor.recover(health)
            return
        try:
            if self._monitor.reset():
                self._device.forget_failures()
        except DeviceError:  # it crashed as it booted
            self._monitor.recover(self._monitor.console.health() or Health("hung"))

    def late_input(self) -> bytes | None:
        trace, self._trace = self._trace, None
        culprit = trace() if trace else None
        return culprit.request.payload if culprit and culprit.confirmed else None

    def free_heap(self, mcp: ClientSession) -> int | None:
        if self._tells_heap and (self._read_heap is None or self._read_heap[0] is not mcp):
            try:
                self._read_heap = mcp, self._gauge(self._context, mcp)
            except SkipCheck:
                self._tells_heap = self._read_heap is not None
                return None
        return self._read_heap[1]() if self._read_heap else None

    def _symptom(self, health: Health) -> Symptom:
        if health.state == "lost":
            raise BenchError(f"The fuzz run was cut short: {health.finding}", "Mend that, and run it again.")
        self._health = health
        return Symptom(
            CRASH if health.state == "restarted" else HANG,
            health.finding,
            certain=health.is_down or health.by_sign or health.crash is not None,
            timed_out=health.state == "hung",
            is_late=is_starvation(health),
            is_partial=health.answers_probes,
            may_be_late=_may_be_delayed(health),
            backtrace=[printable(frame) for frame in health.backtrace],
            console=console_excerpt(health, self._monitor.console.lines()) if health.crash else [],
        )


def _may_be_delayed(health: Health) -> bool:
    """With no console, nothing tells a watchdog from a prompt crash."""
    return health.state == "restarted" and health.crash is None

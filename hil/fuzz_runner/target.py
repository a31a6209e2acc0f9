"""The run's device, as the fuzzer sees it."""

import errno
import os
import time
from collections.abc import Callable

from hil.bench.errors import NoResetLine
from hil.client.session import ClientSession
from hil.device.context import CheckContext, Route
from hil.device.health import CONSOLE_LAG_S
from hil.device.probe import probe
from hil.errors import BenchError, DeviceError, SkipCheck, Violation
from hil.fuzz.target import CRASH, Symptom
from hil.text import printable
from hil.transports import TRANSPORTS
from hil.transports.duplex import SURELY_FITS_BYTES
from hil.wire.jsonrpc import Json

# Given a session, a way to read the free heap. Raises SkipCheck if the device does not tell it.
Gauge = Callable[[CheckContext, ClientSession], Callable[[], int]]

_CONSOLE_LINES = 12
_PAUSES_S = (0, 0.05, 0.45)  # before each probe: sockets that we have just closed may not be free yet
_REFUSED = os.strerror(errno.ECONNREFUSED)
_RETURN_TIMEOUTS = 3  # how long a device that we cannot reset gets to come back, in reply deadlines


class DeviceTarget:
    def __init__(self, outer: CheckContext, gauge: Gauge) -> None:
        """It has a record of its own, as most rules do not hold for what the fuzzer sends."""
        self._context = CheckContext(outer.device, Route(outer.transport, outer.revision))
        self._context.begin(None)
        self._device, self._gauge = outer.device, gauge
        self._read_heap: tuple[ClientSession, Callable[[], int]] | None = None
        self._tells_heap = True
        self.transport = TRANSPORTS[outer.transport]
        self.transcript = self._context.transcript
        self.transcript.breaches.clear()
        self.has_console = outer.device.board is not None
        self.console_lag = CONSOLE_LAG_S if outer.device.console_lags else 0.0
        self.port_was_closed = False
        self.timeout = outer.settings.timeout
        self.request_bytes = (outer.profile.limits.request_bytes or SURELY_FITS_BYTES + 1) - 1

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

    def crash(self, wait: float = 0.0) -> Symptom | None:
        board, mark = self._device.board, self._device.console_mark
        if board is None or not (crashes := board.crashes(mark, wait=wait)):
            return None
        first = crashes[0]  # whatever follows may be its consequence
        if first.bench_fault:
            raise BenchError(f"The fuzz run was cut short: {first.cause}", "Mend that, and run it again.")
        lines = board.console.lines(max(mark, board.console.mark() - 400))
        end = next((index + 1 for index, line in enumerate(lines) if first.cause in line), len(lines))
        console = [printable(line, 200) for line in lines[:end][-_CONSOLE_LINES:]]
        backtrace = [printable(frame) for frame in first.backtrace]
        return Symptom(
            CRASH, f"{first.kind}: {first.cause}", certain=True, backtrace=backtrace, console=console
        )

    def answers(self) -> bool:
        started = time.monotonic()
        for pause in _PAUSES_S:
            time.sleep(pause)
            if self._probe():
                return True
            if time.monotonic() - started >= self.timeout:
                break
        return False

    def restart(self, *, down: bool) -> None:
        device, board = self._device, self._device.board
        if board is not None:
            device.forget_failures()
            try:
                board.recover() if down or board.crashes(device.console_mark) else board.reset()
            except NoResetLine:
                pass  # it still serves, and goes on as a device with no --port does
            except DeviceError:
                board.recover()
            device.console_mark = board.console.mark()
            return
        patience = _RETURN_TIMEOUTS * self.timeout
        deadline = time.monotonic() + patience
        while down and not self.answers():
            if time.monotonic() > deadline:
                raise BenchError(
                    f"The device at {device.address} went silent for over {patience:g} s.",
                    "Reset it. With --port, the fuzzer does that itself, shrinks the input and goes on.",
                )

    def free_heap(self, mcp: ClientSession) -> int | None:
        if self._tells_heap and (self._read_heap is None or self._read_heap[0] is not mcp):
            try:
                self._read_heap = mcp, self._gauge(self._context, mcp)
            except SkipCheck:
                self._tells_heap = self._read_heap is not None
                return None
        return self._read_heap[1]() if self._read_heap else None

    def _probe(self) -> bool:
        name = self._context.transport
        result = probe(name, self._device.endpoints[name], self.timeout)
        self.port_was_closed |= not result.alive and _REFUSED in result.delivery.describe()
        return result.alive

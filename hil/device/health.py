"""After each test: did the device crash or hang, and can the run go on?"""

import time
from dataclasses import dataclass, field
from typing import Literal

from hil.bench import Board, Crash
from hil.device.context import CheckContext, Route
from hil.device.pool import DevicePool
from hil.errors import BenchError, ConfigError, DeviceError, SkipCheck

CRASH = "robustness.no-crash"
HANG = "robustness.no-hang"
FLOOD = "robustness.no-console-flood"
CONSOLE_LAG_S = 2.0

_MAX_STALLS = 3
_SECOND_PROBE_S = 0.5  # sockets that the test has just closed may not be free yet
_RETURN_TIMEOUTS = 3  # how long a device that we cannot reset gets to come back, in reply deadlines


@dataclass
class HealthCheck:
    broke: str | None = None  # CRASH or HANG
    findings: list[str] = field(default_factory=list)
    backtrace: list[str] = field(default_factory=list)
    console: list[str] = field(default_factory=list)
    bench_fault: str | None = None  # the test's own result means nothing
    lost: BenchError | None = None  # the device is not coming back
    abort_reason: str | None = None  # why more tests would only wait for more deadlines
    revived: bool = False  # resets were not enough, and the pool has brought it up anew


def inspect(
    context: CheckContext, pool: DevicePool, error: BaseException | None, *, last: bool
) -> HealthCheck:
    """Ends the context's sessions, finds out how the device is, and revives it if need be.

    `last` says that no later test will read this console.
    """
    device, board = context.device, context.device.board
    console_due = context.transcript.last_sent_at + CONSOLE_LAG_S
    context.close_sessions()
    if last and device.console_lags:
        time.sleep(CONSOLE_LAG_S)
    crashes, looked_until = _crashes(context)
    silent = False
    if context.transcript.needs_health_check:
        answer = None if crashes else _answer(context)
        silent = answer == "never"
        if board and (device.console_lags or error or answer != "at once"):
            # Firmware can be back from a crash, or from a second one, before the console has shown it.
            time.sleep(max(console_due - time.monotonic(), 0))
        crashes, looked_until = _crashes(context, CONSOLE_LAG_S if silent else 0)
    health = _from_crashes(crashes)
    if silent and not crashes:
        health.broke, health.findings = HANG, ["The device stopped answering, on new connections too."]
    stalled = context.transcript.needs_health_check and not (silent or crashes) and _stalls(context, health)
    if board is not None:
        health.console = board.console.lines(device.console_mark)
        _watch_for_flood(context, board)
    if silent or crashes or (stalled and board and not health.abort_reason):
        _revive(context, health)
        looked_until = board.console.mark() if board else 0
    device.console_mark = looked_until
    if (health.lost or isinstance(error, BenchError)) and pool.can_revive:
        try:
            pool.revive(device)
            health.lost, health.revived = None, True
        except BenchError as trouble:
            health.lost = trouble
    return health


def _crashes(context: CheckContext, wait: float = 0) -> tuple[list[Crash], int]:
    """The mark is taken first, so that a crash which starts this instant falls to the next test."""
    if (board := context.device.board) is None:
        return [], 0
    mark = board.console.mark()
    return board.crashes(context.device.console_mark, wait=wait), mark


def _answer(context: CheckContext) -> Literal["at once", "late", "never"]:
    transport = context.transport if context.transport in context.device.endpoints else None
    started = time.monotonic()
    if context.device.answers(transport):
        return "at once"
    if time.monotonic() - started >= context.settings.timeout:
        return "never"
    time.sleep(_SECOND_PROBE_S)
    return "late" if context.device.answers(transport) else "never"


def _stalls(context: CheckContext, health: HealthCheck) -> bool:
    """A device may greet us and then drag out every reply, which would fail each test after a deadline."""
    device, probe = context.device, CheckContext(context.device, Route(context.transport, context.revision))
    finding = ""
    try:
        probe.begin(None)
        probe.connect().fence()
    except (BenchError, ConfigError, DeviceError, SkipCheck) as error:
        finding = str(error) if probe.transcript.needs_health_check else ""
    finally:
        probe.close_sessions()
    device.stalls = device.stalls + 1 if finding else 0
    if device.stalls >= _MAX_STALLS:
        health.broke, health.abort_reason = HANG, "the device completes no ordinary request"
        health.findings = [f"After {_MAX_STALLS} tests in a row, no ordinary request completed: {finding}"]
    return bool(finding)


def _watch_for_flood(context: CheckContext, board: Board) -> None:
    if not context.device.flooded and board.feed.floods():
        context.device.flooded = True
        context.transcript.judge(FLOOD, "idle", "The console floods. The end of console.log shows with what.")


def _from_crashes(crashes: list[Crash]) -> HealthCheck:
    if not crashes:
        return HealthCheck()
    first = crashes[0]  # whatever follows may be its consequence
    if first.bench_fault:
        return HealthCheck(bench_fault=first.cause)
    return HealthCheck(CRASH, [f"{first.kind}: {first.cause}"], list(first.backtrace))


def _revive(context: CheckContext, health: HealthCheck) -> None:
    device = context.device
    device.forget_failures()
    if device.board is not None:
        try:
            device.board.recover()
        except BenchError as error:
            health.lost = error
        return
    patience = _RETURN_TIMEOUTS * context.settings.timeout
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        if device.answers():
            health.findings = ["The device stopped answering and then came back, as after a reboot."]
            return
        time.sleep(_SECOND_PROBE_S)
    health.lost = BenchError(
        f"The device at {device.address} stopped answering and was not back within {patience:g} s.",
        "Reset it. Add --port, so that a crash is read from its console and the run can go on.",
    )

"""After each test: what the device's health means for that test, and for the rest of the run."""

import time
from dataclasses import dataclass, field

from hil.device import session_overflow
from hil.device.context import CheckContext, Route
from hil.device.health import CONSOLE_LAG_S, CRASH, HANG, DeviceGone, Health
from hil.device.late_crashes import (
    Culprit,
    Tracer,
    crash_window,
    delayed_call,
    seconds_still_at_risk,
    was_survived,
)
from hil.device.late_hangs import answered_before_hang, was_heard
from hil.device.outages import seconds_away
from hil.device.pool import DevicePool
from hil.device.shared_requests import confirm, take_suspects
from hil.device.stuck_tools import STUCK, call_that_stuck
from hil.errors import BenchError, ConfigError, DeviceError, NoRoomForSession, SessionEnded, SkipCheck

FLOOD = "robustness.no-console-flood"

_MAX_STALLS = 3
_LAST_REPLY_S = 0.3  # firmware may answer first, and restart afterwards


@dataclass
class HealthCheck:
    """What became of the device in one test."""

    health: Health = field(default_factory=Health)
    console: list[str] = field(default_factory=list)
    culprit: Culprit | None = None  # the request behind a crash, where it had to be traced
    is_inherited: bool = False  # that request was an earlier test's, or one that many tests send
    survived: bool = False  # the firmware reported a fault, and went on serving
    bench_error: BenchError | None = None  # the board is not coming back
    abort_reason: str | None = None  # why more tests would only wait for more deadlines
    removed: str = ""  # what spoiled the test through no fault of its own, and is now out of the way
    revived: bool = False  # resets were not enough, and the pool has brought it up anew

    @property
    def broke(self) -> str | None:
        return self.health.broke


def inspect(
    context: CheckContext, pool: DevicePool, error: BaseException | None, *, started: float, last: bool
) -> HealthCheck:
    """Ends the context's sessions, finds out how the device is, and revives it if need be.

    `last` says that no later test will see what this one has set off.
    """
    device, monitor = context.device, context.device.health
    if monitor.gone:
        return HealthCheck(abort_reason=monitor.gone)
    needs_a_look = last or context.has_sent or context.transcript.needs_health_check
    answered = _end_sessions(context, may_keep=not (last or _went_wrong(context, error)))
    health = (
        _assess(context, error, last=last, answered=answered)
        if needs_a_look
        else monitor.console.health() or Health()
    )
    check = HealthCheck(health, monitor.console.lines())
    suspects = take_suspects(context) if needs_a_look else []
    if check.health.state == "alive" and context.transcript.needs_health_check:
        _watch_for_stalls(context, check)
        is_unexplained = check.health.state == "alive" and (error or context.transcript.breaches)
        if is_unexplained and (stuck := call_that_stuck(context, started)):
            is_first = (each for each in suspects if each.request.payload == stuck.request.payload)
            check.health, check.culprit = STUCK, next(is_first, stuck)
    _watch_for_flood(context)
    if check.health.state != "alive" and not check.abort_reason:
        _recover(context, check, started, suspects)
    elif isinstance(error, NoRoomForSession):
        _empty_session_table(context, check)
    elif isinstance(error, SessionEnded):
        check.removed = "an ended session"
    monitor.console.mark_judged()
    if (check.bench_error or isinstance(error, BenchError)) and pool.can_revive:
        try:
            pool.revive(device)
            check.bench_error, check.revived = None, True
        except BenchError as trouble:
            check.bench_error = trouble
    return check


def _went_wrong(context: CheckContext, error: BaseException | None) -> bool:
    failed = error is not None and not isinstance(error, SkipCheck)
    return context.transcript.needs_health_check or (failed and context.has_sent)


def _end_sessions(context: CheckContext, *, may_keep: bool) -> bool:
    """All but one, which the next check may have. True if that one has just answered."""
    device, has_sent = context.device, context.has_sent
    may_keep &= not (device.capacity.sessions and device.health.opens_sessions)
    spare = context.set_session_aside() if may_keep else None
    context.close_sessions()
    if spare is None:
        return False
    device.spare_session = spare
    if has_sent and not spare.answers():
        device.end_spare_session()
        context.transcript.needs_health_check |= spare.mcp.transcript.needs_health_check
        return False
    return has_sent


def _assess(context: CheckContext, error: BaseException | None, *, last: bool, answered: bool) -> Health:
    device, transcript, monitor = context.device, context.transcript, context.device.health
    if last and not monitor.console.vouches:
        time.sleep(_LAST_REPLY_S)
    disturbed = transcript.needs_health_check
    away_s = seconds_away(transcript.entries) if disturbed else 0.0
    health = monitor.assess(context.transport, disturbed=disturbed, answered=answered, away_s=away_s)
    if disturbed and device.board and device.board.has_console and (device.console_lags or error):
        # Firmware can be back from a crash, or from a second one, before the console has shown it.
        time.sleep(max(transcript.last_sent_at + CONSOLE_LAG_S - time.monotonic(), 0))
    is_unwatched = last and health.state == "alive" and not monitor.console.vouches
    if is_unwatched and (seconds := seconds_still_at_risk(device)):
        health = monitor.await_restart(seconds)
    last_wait = max(crash_window(device), CONSOLE_LAG_S * device.console_lags)
    return monitor.console.health(last_wait if last and health.state == "alive" else 0) or health


def _recover(context: CheckContext, check: HealthCheck, started: float, suspects: list[Culprit]) -> None:
    device, up_since = context.device, context.device.health.recovered_at
    tracer = Tracer(device, check.health, own_since=started)
    check.survived = was_survived(check.health, check.console)
    guess = answered_before_hang(context, started, suspects) if check.health.is_down else None
    overflow = session_overflow.take_suspect(context)
    try:
        check.health = device.health.recover(check.health)
        if check.broke and overflow:
            check.culprit = session_overflow.confirm(device, overflow)
            check.abort_reason = session_overflow.abort_reason(device)
        if check.broke and check.culprit is None:
            check.culprit = next(filter(None, (confirm(device, each) for each in suspects)), None)
        if check.broke == CRASH and check.culprit is None:
            check.culprit = (
                tracer.culprit() if check.health.crash else delayed_call(device, up_since, started)
            )
        elif check.broke == HANG and check.culprit is None and guess:
            check.culprit = delayed_call(device, up_since, started, HANG)
    except DeviceGone as gone:
        likeliest = [check.culprit, guess, None if was_heard(context) else overflow, *suspects]
        check.abort_reason, check.culprit = str(gone), next(filter(None, likeliest), None)
    except BenchError as error:
        check.bench_error = error
    if culprit := check.culprit:
        check.is_inherited = bool(culprit.shared) or culprit.request.at < started
        if culprit.shared and check.broke:
            device.avoid(culprit.shared, check.broke)
        if check.is_inherited and not check.survived:
            check.removed = culprit.shared or "an earlier test's crash"


def _empty_session_table(context: CheckContext, check: HealthCheck) -> None:
    try:
        if context.device.health.reset():
            context.device.forget_failures()
            check.removed = "a full session table"
    except BenchError as error:
        check.bench_error = error


def _watch_for_stalls(context: CheckContext, check: HealthCheck) -> None:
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
        finding = f"After {_MAX_STALLS} tests in a row, no ordinary request completed: {finding}"
        check.health, check.abort_reason = Health("hung", finding), "the device completes no ordinary request"
    elif finding and device.health.can_reset:
        try:
            device.health.recover(Health("hung"))
        except BenchError as error:
            check.bench_error = error


def _watch_for_flood(context: CheckContext) -> None:
    board = context.device.board
    if board and not context.device.flooded and board.feed.floods():
        context.device.flooded = True
        context.transcript.judge(FLOOD, "idle", "The console floods. The end of console.log shows with what.")

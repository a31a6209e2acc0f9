"""After each test: did the device crash or hang, and can the run go on?"""

import time
from dataclasses import dataclass, field
from typing import Literal

from hil.bench import Board, Crash
from hil.device.context import Route, Trial
from hil.device.pool import Lab
from hil.errors import BenchError, ConfigError, DeviceError, Unavailable

CRASH = "robustness.no-crash"
HANG = "robustness.no-hang"
FLOOD = "robustness.no-console-flood"
CONSOLE_LAG_S = 2.0

_MAX_STALLS = 3
_SECOND_KNOCK_S = 0.5  # sockets that the test has just closed may not be free yet
_RETURN_TIMEOUTS = 3  # how long a device that we cannot reset gets to come back, in reply deadlines


@dataclass
class Aftermath:
    broke: str | None = None  # CRASH or HANG
    findings: list[str] = field(default_factory=list)
    backtrace: list[str] = field(default_factory=list)
    console: list[str] = field(default_factory=list)
    bench_fault: str | None = None  # the test's own result means nothing
    lost: BenchError | None = None  # the device is not coming back
    futile: str | None = None  # why more tests would only wait for more deadlines
    revived: bool = False  # resets were not enough, and the lab has brought it up anew


def inspect(trial: Trial, lab: Lab, error: BaseException | None, *, last: bool) -> Aftermath:
    """Ends the trial's conversations, finds out how the device is, and revives it if need be.

    `last` says that no later test will read this console.
    """
    device, board = trial.device, trial.device.board
    console_due = trial.record.last_sent_at + CONSOLE_LAG_S
    trial.hang_up()
    if last and device.console_lags:
        time.sleep(CONSOLE_LAG_S)
    crashes, looked_until = _crashes(trial)
    silent = False
    if trial.record.suspect:
        answer = None if crashes else _answer(trial)
        silent = answer == "never"
        if board and (device.console_lags or error or answer != "at once"):
            # Firmware can be back from a crash, or from a second one, before the console has shown it.
            time.sleep(max(console_due - time.monotonic(), 0))
        crashes, looked_until = _crashes(trial, CONSOLE_LAG_S if silent else 0)
    aftermath = _from_crashes(crashes)
    if silent and not crashes:
        aftermath.broke, aftermath.findings = HANG, ["The device stopped answering, on new connections too."]
    stalled = trial.record.suspect and not (silent or crashes) and _stalls(trial, aftermath)
    if board is not None:
        aftermath.console = board.console.lines(device.console_mark)
        _watch_for_flood(trial, board)
    if silent or crashes or (stalled and board and not aftermath.futile):
        _revive(trial, aftermath)
        looked_until = board.console.mark() if board else 0
    device.console_mark = looked_until
    if (aftermath.lost or isinstance(error, BenchError)) and lab.can_revive:
        try:
            lab.revive(device)
            aftermath.lost, aftermath.revived = None, True
        except BenchError as trouble:
            aftermath.lost = trouble
    return aftermath


def _crashes(trial: Trial, wait: float = 0) -> tuple[list[Crash], int]:
    """The mark is taken first, so that a crash which starts this instant falls to the next test."""
    if (board := trial.device.board) is None:
        return [], 0
    mark = board.console.mark()
    return board.crashes(trial.device.console_mark, wait=wait), mark


def _answer(trial: Trial) -> Literal["at once", "late", "never"]:
    transport = trial.transport if trial.transport in trial.device.endpoints else None
    started = time.monotonic()
    if trial.device.answers(transport):
        return "at once"
    if time.monotonic() - started >= trial.settings.timeout:
        return "never"
    time.sleep(_SECOND_KNOCK_S)
    return "late" if trial.device.answers(transport) else "never"


def _stalls(trial: Trial, aftermath: Aftermath) -> bool:
    """A device may greet us and then drag out every reply, which would fail each test after a deadline."""
    device, probe = trial.device, Trial(trial.device, Route(trial.transport, trial.revision))
    finding = ""
    try:
        probe.begin(None)
        probe.connect().fence()
    except (BenchError, ConfigError, DeviceError, Unavailable) as error:
        finding = str(error) if probe.record.suspect else ""
    finally:
        probe.hang_up()
    device.stalls = device.stalls + 1 if finding else 0
    if device.stalls >= _MAX_STALLS:
        aftermath.broke, aftermath.futile = HANG, "the device completes no ordinary request"
        aftermath.findings = [f"After {_MAX_STALLS} tests in a row, no ordinary request completed: {finding}"]
    return bool(finding)


def _watch_for_flood(trial: Trial, board: Board) -> None:
    if not trial.device.flooded and board.feed.floods():
        trial.device.flooded = True
        trial.record.judge(FLOOD, "idle", "The console floods. The end of console.log shows with what.")


def _from_crashes(crashes: list[Crash]) -> Aftermath:
    if not crashes:
        return Aftermath()
    first = crashes[0]  # whatever follows may be its consequence
    if first.bench_fault:
        return Aftermath(bench_fault=first.cause)
    return Aftermath(CRASH, [f"{first.kind}: {first.cause}"], list(first.backtrace))


def _revive(trial: Trial, aftermath: Aftermath) -> None:
    device = trial.device
    device.forget_failures()
    if device.board is not None:
        try:
            device.board.recover()
        except BenchError as error:
            aftermath.lost = error
        return
    patience = _RETURN_TIMEOUTS * trial.settings.timeout
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        if device.answers():
            aftermath.findings = ["The device stopped answering and then came back, as after a reboot."]
            return
        time.sleep(_SECOND_KNOCK_S)
    aftermath.lost = BenchError(
        f"The device at {device.address} stopped answering and was not back within {patience:g} s.",
        "Reset it. Add --port, so that a crash is read from its console and the run can go on.",
    )

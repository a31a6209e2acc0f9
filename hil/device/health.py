"""The one place that decides whether a device is alive, restarted, hung or lost."""

import contextlib
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal, Protocol

from hil.bench import Board, Crash
from hil.bench.errors import NoResetLine
from hil.client.tool_policy import ToolPolicy
from hil.config.profile import KnownFailure
from hil.config.settings import Settings
from hil.device.capacity import ENOUGH_SOCKETS
from hil.device.redial_sign import Redial
from hil.device.restart_signs import (
    Greeter,
    RestartSign,
    SessionWitness,
    Uptime,
    closes_port_when_busy,
    delete_restarts,
)
from hil.errors import BenchError, CheckPrevented, DeviceError
from hil.text import printable
from hil.transports.base import Endpoint
from hil.transports.capacity import Capacity
from hil.transports.dialled.channel import DialledChannel

CONSOLE_LAG_S = 2.0
CRASH = "robustness.no-crash"
HANG = "robustness.no-hang"
ON_DELETE = "deleting a session"  # the case of a crash or hang that no test is to blame for

_RESTARTS_ON_DELETE = "The device goes down, or loses every session, when one session is deleted."
_SILENT = "The device stopped answering, on new connections too."
_CAME_BACK = "The device stopped answering and then came back, as after a reboot."
_NO_REDIAL = "The device dropped its link, and did not dial again."
_CLOSED = "The device's port refused connections, as after a crash."
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 0.5  # between probes
_OUTAGE_S = 0.5  # sockets that we have just closed are free by then
_RETURN_TIMEOUTS = 3  # how long a device that we cannot reset gets to come back, in reply deadlines
_DELETE_PAUSES_S = (0.1, 1.0)  # before the first test, and after the first restart
_EXCERPT_LINES = 12
_STARVED = re.compile(r"task_wdt: +- (\S.*?)(?: \(CPU[^)]*\))?$")


@dataclass(frozen=True)
class Health:
    """A crash counts as "restarted" even if the firmware halts or carries on. "lost" is the bench's fault."""

    state: Literal["alive", "restarted", "hung", "lost"] = "alive"
    finding: str = ""
    backtrace: list[str] = field(default_factory=list)
    crash: Crash | None = None  # if the console showed it
    is_down: bool = False  # it did not answer at the last try

    @property
    def broke(self) -> str | None:
        return {"restarted": CRASH, "hung": HANG}.get(self.state)


class DeviceGone(CheckPrevented):
    """The firmware is down for good, and we have no way to reset it."""


class Monitored(Protocol):
    """What the monitor needs of a device."""

    settings: Settings
    board: Board | None
    policy: ToolPolicy

    @property
    def endpoints(self) -> Mapping[str, Endpoint]: ...

    @property
    def primary(self) -> str: ...

    def answers(self, transport: str | None = None) -> bool: ...

    def forget_failures(self) -> None: ...


class HealthMonitor:
    """Weighs the console, connections, sessions and uptime of one device, and brings it back."""

    def __init__(self, device: Monitored) -> None:
        self._device, self._board = device, device.board
        self.console_mark = self._board.console.mark() if self._board else 0  # all before it is judged
        self.gone: str | None = None  # why nothing more can run
        self.restarts = 0
        self.recovered_at = 0.0  # what was sent before it has been judged
        self._has_deleted = False  # the sessions that found the device, and nothing was sent since
        self.after_delete: Health | None = None  # what a DELETE did to the device, until it is reported
        self.repeating: set[str] = set()  # reports that the console makes whatever is sent
        self._has_reset_line = True
        self._looked_until = self.console_mark
        self._signs: list[RestartSign] = []
        self._witness: SessionWitness | None = None
        self._uptime: Uptime | None = None
        self._refusals = self._count_refusals()
        self._delete_pauses = list(_DELETE_PAUSES_S)
        self._delete_is_suspect = True
        channels = (endpoint.line for endpoint in device.endpoints.values())
        self._dialled = next((each for each in channels if isinstance(each, DialledChannel)), None)
        if self._dialled:
            self._signs = [Redial(self._dialled)]
            self._dialled.has_crashed = lambda: self.from_console() is not None

    @property
    def can_reset(self) -> bool:
        return self._board_can_reset or self._reboot_message is not None

    @property
    def _board_can_reset(self) -> bool:
        return self._board is not None and self._board.can_reset and self._has_reset_line

    @property
    def _reboot_message(self) -> bytes | None:
        """Not beside a console, which would show that reboot as a crash."""
        return self._dialled.reboot_message if self._dialled and self._board is None else None

    @property
    def console_vouches(self) -> bool:
        """A console that shows no restart proves nothing until it has shown a boot."""
        return self._board is not None and self._board.boots > 0

    def delete_first_sessions(self, capacity: Capacity, known_failures: Iterable[KnownFailure]) -> None:
        """Those that found the device, unless that is known to hang it for good."""
        hangs = any(known.name.startswith(HANG) and ON_DELETE in known.checks for known in known_failures)
        for endpoint in self._device.endpoints.values() if hangs and not self.can_reset else ():
            endpoint.observed.avoid_delete, endpoint.observed.delete_breaks = True, HANG
        self._has_deleted = capacity.delete_postponed()

    def watch(self, *, may_hold_a_connection: bool = False) -> None:
        """Call it while the device is well, before it is sent anything."""
        endpoint = self._device.endpoints.get(transport := self._device.primary)
        if endpoint and transport == "streamable-http" and (self._has_deleted or not self.console_vouches):
            self._try_delete(Greeter(transport, endpoint, self._device.policy))
        if not (self.gone or self.console_vouches or endpoint is None or endpoint.line):
            greeter = Greeter(transport, endpoint, self._device.policy)
            if transport == "streamable-http" or (transport == "websocket" and may_hold_a_connection):
                self._witness = self._witness or SessionWitness(greeter)
                self._witness.arm()
            self._uptime = self._uptime or Uptime(greeter)
            self._signs = [self._witness] if self._witness and self._witness.is_placed else [self._uptime]
            self._signs[0].arm()
        self._refusals = self._count_refusals()

    def answers(self, transport: str | None = None) -> bool:
        """A quick look, for a check that must decide whether to go on. `assess` passes the verdict."""
        return self.from_console() is None and self._probe(transport)

    def from_console(self, wait: float = 0.0) -> Health | None:
        """What the console has shown since `console_mark`. `wait` gives a crash that long to start."""
        if (board := self._board) is None or not board.has_console:
            return None
        crashes = self._crashes(board, wait)
        if crashes and crashes[0].kind == "wifi-lost" and not _after_wifi_loss(crashes):
            board.crashes(self._looked_until, wait=CONSOLE_LAG_S)  # a crash may take the radio down first
            crashes = self._crashes(board, 0)
        if not crashes:
            return None
        first = _after_wifi_loss(crashes) or crashes[0]  # whatever follows may be its consequence
        if first.bench_fault:
            return Health("lost", first.cause, crash=first)
        finding = f"{first.kind}: {first.cause}"
        if starved := dict.fromkeys(m[1] for line in self.console_lines() if (m := _STARVED.search(line))):
            finding += f" {', '.join(starved)}"
        return Health("restarted", finding, list(first.backtrace), first)

    def console_lines(self) -> list[str]:
        return self._board.console.lines(self.console_mark) if self._board else []

    def assess(self, transport: str | None, *, disturbed: bool, deadlines: int = 1) -> Health:
        """Close your connections first. `disturbed` says that one broke, or that a deadline passed."""
        if health := self.from_console():
            return health
        if not disturbed and self._needs_no_probe():
            return Health()
        outage = self._outage(transport, deadlines * self._timeout(transport))
        if outage is None:
            return self._when_down()
        if health := self.from_console():
            return health
        finding = None if self.console_vouches else self._sign_of_restart(transport, outage * disturbed)
        self._refusals = self._count_refusals()
        return Health("restarted", finding) if finding else Health()

    def recover(self, health: Health) -> Health:
        """Brings the device back, which may tell more of what was wrong. Raises BenchError or DeviceGone."""
        self._device.forget_failures()
        board, needs_reset = self._board, health.is_down or health.crash is not None or health.state == "hung"
        if board and needs_reset and (self._board_can_reset or health.state == "lost"):
            board.recover()
            self.restarts += 1
        else:
            if board and health.crash:
                with contextlib.suppress(BenchError):  # it follows a reboot, to a new address too
                    board.recover()
            self._await_return(health)
            if health.state == "hung" and not self.console_vouches:
                health = self._after_silence(health)
            self.restarts += health.state == "restarted"
        self._delete_is_suspect |= health.crash is None
        self._start_over()
        return health

    def reset(self) -> bool:
        """False if the device cannot be reset."""
        if self._dialled and self._reboot_message:
            if not self._dialled.reboot():
                return False
        elif self._board is None or not self.can_reset:
            return False
        else:
            try:
                self._board.reset()
            except NoResetLine:
                self._has_reset_line = False
                return False
        self.restarts += 1
        self._disarm()
        return True

    def excuse_lost_sessions(self) -> None:
        """For a check that may make the device end other sessions, which is then no sign of a restart."""
        if self._witness is not None:
            self._witness.disarm()

    def mark_judged(self) -> None:
        """A crash that starts after the last look falls to what comes next."""
        self.console_mark = self._looked_until

    def close(self) -> None:
        if not self.gone:
            self._disarm()

    def _crashes(self, board: Board, wait: float) -> list[Crash]:
        self._looked_until = board.console.mark()
        crashes = board.crashes(self.console_mark, wait=wait)
        return [crash for crash in crashes if without_numbers(crash.cause) not in self.repeating]

    def _needs_no_probe(self) -> bool:
        if self.console_vouches or not self._device.endpoints:
            return True
        return self._witness is not None and self._witness.is_kept()

    def _known(self, transport: str | None) -> str:
        return transport if transport and transport in self._device.endpoints else self._device.primary

    def _probe(self, transport: str | None) -> bool:
        return self._device.answers(self._known(transport))

    def _timeout(self, transport: str | None) -> float:
        return self._device.endpoints.get(self._known(transport), self._device.settings).timeout

    def _count_refusals(self) -> int:
        return sum(endpoint.observed.refusals for endpoint in self._device.endpoints.values())

    def _outage(self, transport: str | None, patience: float) -> float | None:
        """For how long probes failed. None if they still do."""
        started, failed_for, pause = time.monotonic(), 0.0, _FIRST_PAUSE_S
        while not self._probe(transport):
            failed_for = time.monotonic() - started
            if failed_for >= patience or (self._board and self._crashes(self._board, 0)):
                return None
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)
        return failed_for

    def _sign_of_restart(self, transport: str | None, outage: float) -> str | None:
        """For a device that answers. A session that was kept outweighs whatever connections suggest."""
        refused = self._count_refusals() > self._refusals
        for sign in self._signs:
            if (restarted := sign.restarted()) is not None:
                return sign.finding if restarted else None
        endpoint = self._device.endpoints.get(self._known(transport))
        if endpoint is None or endpoint.line:
            return None
        if refused:
            return None if closes_port_when_busy(endpoint, ENOUGH_SOCKETS) else _CLOSED
        # The control: a device may turn clients away for a while after any connection.
        return _CAME_BACK if outage >= _OUTAGE_S and self._probe(transport) else None

    def _after_silence(self, health: Health) -> Health:
        finding = self._sign_of_restart(None, 0)
        return replace(health, state="restarted", finding=finding) if finding else health

    def _await_return(self, health: Health) -> None:
        deadline = time.monotonic() + _RETURN_TIMEOUTS * self._device.settings.timeout
        if self._dialled and self._dialled.link and health.state != "hung":  # for that we have waited
            deadline += self._dialled.return_s
        while not self._probe(None):
            if time.monotonic() > deadline:
                what = "hangs" if health.state == "hung" else "is down"
                self.gone = f"the device {what} and cannot be reset: add --port or --mcp-reset-command"
                raise DeviceGone(self.gone)
            time.sleep(_LONGEST_PAUSE_S)

    def _try_delete(self, greeter: Greeter) -> None:
        """Every test ends its sessions, so a DELETE that takes the device down would be laid to them all."""
        observed, capacity = greeter.endpoint.observed, greeter.endpoint.capacity
        has_deleted, self._has_deleted = self._has_deleted, False
        if observed.avoid_delete or not (self._delete_is_suspect and self._delete_pauses):
            return
        self._delete_is_suspect, pause = False, self._delete_pauses.pop(0)
        time.sleep(pause)  # for the last DELETE to take effect
        capacity.postponed, harm = [], None
        answers = self._outage(None, self._timeout(None)) is not None
        if has_deleted:
            harm = self.from_console() if answers else self._when_down()
        if answers and not (harm or self.console_vouches) and delete_restarts(greeter, pause):
            harm = self.from_console() or Health("restarted", _RESTARTS_ON_DELETE)
        if harm and harm.broke:
            self.after_delete, observed.delete_breaks, observed.avoid_delete = harm, harm.broke, True
        capacity.delete_postponed()
        if self.after_delete:
            with contextlib.suppress(BenchError, DeviceError, DeviceGone):
                self.after_delete = self.recover(self.after_delete)

    def _when_down(self) -> Health:
        if health := self.from_console(CONSOLE_LAG_S):
            return health
        if self._dialled and self._dialled.link is None:
            return Health("hung", _NO_REDIAL, is_down=True)
        if self._dialled and not self._board_can_reset:
            # A board that restarts leaves its link open and silent, until it dials again.
            is_back = self._outage(None, self._dialled.return_s) is not None
            silent = Health("hung", _SILENT, is_down=True)
            return self.from_console() or (self._after_silence(silent) if is_back else silent)
        closed = not self.console_vouches and self._count_refusals() > self._refusals
        return Health("restarted" if closed else "hung", _CLOSED if closed else _SILENT, is_down=True)

    def _start_over(self) -> None:
        self.recovered_at = time.monotonic()
        self._disarm()
        self.console_mark = self._looked_until = self._board.console.mark() if self._board else 0

    def _disarm(self) -> None:
        for sign in self._signs:
            sign.disarm()
        self._refusals = self._count_refusals()


def console_excerpt(health: Health, lines: list[str]) -> list[str]:
    """The last lines, or those that lead up to a crash: its dump is in the backtrace and the log."""
    if crash := health.crash:
        start = crash.cause[:80]  # the bench may have added an explanation to the line
        end = next((n + 1 for n, line in enumerate(lines) if start in line), len(lines))
        # A task watchdog goes on to name the starved tasks, and those that kept the CPU from them.
        tasks = takewhile(lambda line: "task_wdt:" in line, lines[end : end + _EXCERPT_LINES // 2])
        lines = [*lines[:end], *tasks]
    return [printable(line, 200) for line in lines[-_EXCERPT_LINES:]]


def without_numbers(line: str) -> str:
    """Time stamps and addresses differ between two reports of one crash."""
    return re.sub(r"0x[0-9a-f]+|\d+", "", line)


def _after_wifi_loss(crashes: list[Crash]) -> Crash | None:
    """The crash that follows. A plain restart does not count: firmware often answers the loss with one."""
    later = next((crash for crash in crashes if crash.kind != "wifi-lost"), None)
    return later if later and later.kind != "reset" else None

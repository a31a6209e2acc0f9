"""The one place that decides whether a device is alive, restarted, hung or lost."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from hil.bench import Board
from hil.bench.errors import NoResetLine
from hil.client.tool_policy import ToolPolicy
from hil.config.settings import Settings
from hil.device.boot_counter import BootCounter
from hil.device.capacity import ENOUGH_SOCKETS
from hil.device.console_signs import ConsoleSigns
from hil.device.delete_trial import DeleteTrial
from hil.device.health import CONSOLE_LAG_S, DeviceGone, Health
from hil.device.redial_sign import Redial
from hil.device.restart_signs import Greeter, RestartSign, SessionWitness, closes_port_when_busy
from hil.errors import BenchError
from hil.transports.base import Endpoint
from hil.transports.dialled.channel import DialledChannel
from hil.transports.first_requests import UNKNOWN_SESSION

_SILENT = "The device stopped answering, on new connections too."
_CAME_BACK = "The device stopped answering and then came back, as after a reboot."
_NO_REDIAL = "The device dropped its link, and did not dial again."
_CLOSED = "The device's port refused connections, as after a crash."
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 0.5  # between probes
_RETURN_PAUSE_S = 0.2
_OUTAGE_S = 0.5  # sockets that we have just closed are free by then
_RETURN_TIMEOUTS = 3  # how long a device that we cannot reset gets to come back, in reply deadlines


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
    """Weighs the console, connections, sessions, uptime and heap of one device, and brings it back."""

    def __init__(self, device: Monitored) -> None:
        self._device, self._board = device, device.board
        self.console = ConsoleSigns(self._board)
        self.delete_trial = DeleteTrial(self.console, self._look, self.recover)
        self.gone: str | None = None  # why nothing more can run
        self.restarts = 0
        self.recovered_at = 0.0  # what was sent before it has been judged
        self._has_reset_line = True
        self._waited_s = 0.0  # in vain, since it last answered
        self._signs: list[RestartSign] = []
        self._witness: SessionWitness | None = None
        self._counter: BootCounter | None = None
        self._has_had_a_sign = False
        self._closed_while_arming = False  # a quick restart then is over before a test or a sign can see it
        self._refusals = self._count_refusals()
        channels = (endpoint.line for endpoint in device.endpoints.values())
        self._dialled = next((each for each in channels if isinstance(each, DialledChannel)), None)
        if self._dialled:
            self._signs = [Redial(self._dialled)]
            self._dialled.has_crashed = lambda: self.console.health() is not None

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
    def opens_sessions(self) -> bool:
        """Whether it needs room for a new session between any two tests."""
        return any(isinstance(sign, BootCounter) and sign.is_told for sign in self._signs)

    @property
    def sees_restarts(self) -> bool:
        """Also those that are over before the next connection."""
        return self.console.vouches or self._dialled is not None or self._has_had_a_sign

    def watch(self, *, may_hold_a_connection: bool = False) -> None:
        """Call it while the device is well, before it is sent anything."""
        self._waited_s = 0.0
        endpoint = self._device.endpoints.get(transport := self._device.primary)
        has_room = endpoint is not None and not endpoint.capacity.overflow
        if endpoint:
            endpoint.observed.first_requests.take_lost_handshake()
        if endpoint and has_room and transport == "streamable-http":
            self.delete_trial.run(Greeter(transport, endpoint, self._device.policy))
        if not (self.gone or self.console.vouches or endpoint is None or endpoint.line):
            greeter, refusals = Greeter(transport, endpoint, self._device.policy), self._count_refusals()
            has_sessions = transport == "streamable-http" or (
                transport == "websocket" and may_hold_a_connection
            )
            if has_sessions and has_room and UNKNOWN_SESSION not in endpoint.observed.first_requests.fatal:
                self._witness = self._witness or SessionWitness(greeter)
                self._witness.arm()
            self._counter = self._counter or BootCounter(greeter)
            self._signs = [self._witness] if self._witness and self._witness.is_placed else [self._counter]
            self._signs[0].arm()
            self._has_had_a_sign |= self._signs[0] is self._witness or self._counter.shows_every_restart
            self._closed_while_arming |= self._count_refusals() > refusals
        self._refusals = self._count_refusals()

    def answers(self, transport: str | None = None) -> bool:
        """A quick look, for a check that must decide whether to go on. `assess` passes the verdict."""
        return self.console.health() is None and self._probe(transport)

    def assess(
        self,
        transport: str | None,
        *,
        disturbed: bool,
        deadlines: int = 1,
        answered: bool = False,
        away_s: float = 0.0,
    ) -> Health:
        """Close your connections first. `disturbed` says that one broke, or that a deadline passed.

        `answered` says that a session from before the traffic in question has just served a request.
        `away_s` is an outage that this traffic has sat out, and that a probe therefore no longer sees.
        """
        if health := self.console.health():
            return health
        if not (disturbed or self._closed_while_arming) and self._needs_no_probe(answered):
            return Health()
        outage = (
            0.0
            if answered and not disturbed
            else self._outage(transport, deadlines * self._timeout(transport))
        )
        if outage is None:
            return self._when_down()
        if health := self.console.health():
            return health
        outage = max(outage * disturbed, away_s)
        finding = None if self.console.vouches else self._sign_of_restart(transport, outage)
        self._refusals = self._count_refusals()
        by_sign = not self._dialled and any(finding == sign.finding for sign in self._signs)
        return Health("restarted", finding, by_sign=by_sign) if finding else Health()

    def await_restart(self, seconds: float) -> Health:
        """As `assess`, for a restart that may take that long to begin."""
        deadline = time.monotonic() + seconds
        while True:
            is_kept = self._witness is not None and self._witness.is_kept()
            health = self.console.health() or (Health() if is_kept else self.assess(None, disturbed=True))
            if health.state != "alive" or time.monotonic() >= deadline:
                return health
            time.sleep(_LONGEST_PAUSE_S / 2)

    def recover(self, health: Health) -> Health:
        """Brings the device back, which may tell more of what was wrong. Raises BenchError or DeviceGone."""
        self._device.forget_failures()
        board, needs_reset = self._board, health.is_down or health.crash is not None or health.state == "hung"
        if board and needs_reset and (self._board_can_reset or health.state == "lost"):
            board.recover()
            self.restarts += 1
        elif health.answers_probes:
            if not self.reset():
                self._give_up("hangs")
        else:
            if board and health.crash:
                with contextlib.suppress(BenchError):  # it follows a reboot, to a new address too
                    board.recover()
            self._await_return(health)
            if health.state == "hung" and not self.console.vouches:
                health = self._after_silence(health)
            self.restarts += health.state == "restarted"
        self.delete_trial.is_due |= health.crash is None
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
        self._disarm(restarted=True)
        return True

    def excuse_lost_sessions(self) -> None:
        """For a check that may make the device end other sessions, which is then no sign of a restart."""
        if self._witness is not None:
            self._witness.disarm()

    def close(self) -> None:
        if not self.gone:
            self._disarm()

    def _needs_no_probe(self, answered: bool) -> bool:
        if self.console.vouches or not self._device.endpoints:
            return True
        witness = self._witness  # if there is one, the device is known to tell its sessions apart
        return witness is not None and witness.is_placed and (answered or witness.is_kept())

    def _known(self, transport: str | None) -> str:
        return transport if transport and transport in self._device.endpoints else self._device.primary

    def _probe(self, transport: str | None) -> bool:
        started = time.monotonic()
        answers = self._device.answers(self._known(transport))
        self._waited_s = 0.0 if answers else self._waited_s + time.monotonic() - started
        return answers

    def _timeout(self, transport: str | None) -> float:
        return self._device.endpoints.get(self._known(transport), self._device.settings).timeout

    def _count_refusals(self) -> int:
        return sum(endpoint.observed.refusals for endpoint in self._device.endpoints.values())

    def _outage(self, transport: str | None, patience: float) -> float | None:
        """For how long probes failed. None if they still do."""
        started, failed_for, pause = time.monotonic(), 0.0, _FIRST_PAUSE_S
        while not self._probe(transport):
            failed_for = time.monotonic() - started
            if failed_for >= patience or self.console.crashes():
                return None
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)
        return failed_for

    def _sign_of_restart(self, transport: str | None, outage: float) -> str | None:
        """For a device that answers. A session that was kept outweighs whatever connections suggest."""
        signs = [] if self._closed_while_arming else self._signs
        refused = self._closed_while_arming or self._count_refusals() > self._refusals
        self._closed_while_arming = False
        for sign in signs:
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
        if self._dialled:  # the time that it takes to dial comes on top, unless we have waited for that
            self._waited_s = -self._dialled.return_s if self._dialled.link and health.state != "hung" else 0.0
        if not self._comes_back():
            self._give_up("hangs" if health.state == "hung" else "is down")

    def _give_up(self, what: str) -> None:
        self.gone = f"the device {what} and cannot be reset: add --port or --mcp-reset-command"
        raise DeviceGone(self.gone)

    def _comes_back(self) -> bool:
        """Probes that have failed already count towards its time."""
        while self._waited_s < _RETURN_TIMEOUTS * self._device.settings.timeout:
            if self._probe(None):
                return True
            time.sleep(_RETURN_PAUSE_S)
            self._waited_s += _RETURN_PAUSE_S
        return False

    def _look(self) -> Health | None:
        """None if the device answers, and its console shows nothing wrong."""
        answers = self._outage(None, self._timeout(None)) is not None
        return self.console.health() if answers else self._when_down()

    def _when_down(self) -> Health:
        if health := self.console.health(CONSOLE_LAG_S):
            return health
        if self._dialled and self._dialled.link is None:
            return Health("hung", _NO_REDIAL, is_down=True)
        if self._dialled and not self._board_can_reset:
            # A board that restarts leaves its link open and silent, until it dials again.
            is_back = self._outage(None, self._dialled.return_s) is not None
            silent = Health("hung", _SILENT, is_down=True)
            return self.console.health() or (self._after_silence(silent) if is_back else silent)
        if not self.console.vouches and self._count_refusals() > self._refusals:
            return Health("restarted", _CLOSED, is_down=True)
        silent = Health("hung", _SILENT, is_down=True)
        if self.console.vouches or self.can_reset:
            return silent
        # It has to be waited for anyway, and only then can a slow reboot be told from a hang.
        return self._after_silence(silent) if self._comes_back() else silent

    def _start_over(self) -> None:
        self.recovered_at = time.monotonic()
        self._disarm(restarted=True)
        self.console.start_over()

    def _disarm(self, *, restarted: bool = False) -> None:
        for sign in self._signs:
            sign.disarm(restarted=restarted)
        self._closed_while_arming = False
        self._refusals = self._count_refusals()

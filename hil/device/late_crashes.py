"""Tracing a crash that shows seconds after its request, as a task watchdog's does, by sending it again."""

import contextlib
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from time import monotonic, sleep

from hil.client.session import ClientSession
from hil.device.console_signs import without_numbers
from hil.device.context import CheckContext, Route
from hil.device.device import Device
from hil.device.health import CONSOLE_LAG_S, CRASH, Health
from hil.device.request_log import SentRequest, tool_of
from hil.errors import SkipCheck, Violation
from hil.transports.first_requests import GET_PAYLOAD, TOOL_CALL

USUAL_WATCHDOG_S = 5.0  # ESP-IDF's
_MAX_SEARCHES = 3  # for one device, as each try takes as long as the watchdog does
_MAX_SUSPECTS = 500
_MAX_DUE = 4  # after as many watchdogs with no request, it is one that never stops
_TIMING_SLACK_S = 1.5
_FETCHES = re.compile(rb'"method":"(prompts/get|resources/read)"')
_NUMBER_AS_ID = re.compile(rb'"id":\d{4,6}\b')


@dataclass(frozen=True)
class Culprit:
    """The request behind a crash or hang."""

    request: SentRequest
    confirmed: bool  # sending it again brought the crash back; else only the time points to it
    shared: str = ""  # its name, if it is the first of a kind that many tests send, so that none is to blame
    earlier: SentRequest | None = None  # the call before it, which may be the cause instead


def crash_window(device: Device) -> float:
    """How long after a request its crash may still show. The simulator has no watchdog."""
    if device.board is None or device.board.info.kind == "simulator" or not device.board.has_console:
        return 0.0
    return late_window(device)


def late_window(device: Device) -> float:
    """How long after its reply a request may still take the device down."""
    return _watchdog_s(device) + 1


def seconds_still_at_risk(device: Device) -> float:
    """For how much longer a call of the firmware's own code may take the device down."""
    now, window = monotonic(), late_window(device)
    recent = device.requests.between(max(now - window, device.health.recovered_at), now)
    return next((each.at + window - now for each in reversed(recent) if does_work(each)), 0.0)


def does_work(request: SentRequest) -> bool:
    """Whether it runs the firmware's own code: a tool, a prompt or a resource."""
    return bool(tool_of(request.payload) or _FETCHES.search(request.payload))


def was_survived(health: Health, console: Sequence[str]) -> bool:
    return is_starvation(health) and not any(line.endswith(("Aborting.", "Rebooting...")) for line in console)


def is_starvation(health: Health) -> bool:
    return "task_wdt" in health.finding


class Tracer:
    """Make it before the device is recovered, and ask it afterwards."""

    def __init__(self, device: Device, health: Health, own_since: float) -> None:
        """Requests from `own_since` on are those of the test or case in flight."""
        self._device, self._health, self._own_since = device, health, own_since
        self._window = crash_window(device)
        self._survived = was_survived(health, device.health.console.lines())
        self._key = without_numbers(str(health.crash))
        self._shown_at = self._time_of(health)
        recent = device.requests.between(self._shown_at - self._window - CONSOLE_LAG_S, self._shown_at)
        self._recent = recent if health.crash and self._window else []

    def culprit(self) -> Culprit | None:
        """None if the crash is prompt, or if nothing points to a request. May raise as `recover` does."""
        if not (is_starvation(self._health) or any(each.at < self._own_since for each in self._recent)):
            return None
        log = self._device.requests
        if self._key in log.prompt_crashes or not self._recent:
            return None
        if again := self._nearest([each for each in self._recent if _shape(each) in log.culprits]):
            return Culprit(again, confirmed=True)
        if log.searches >= _MAX_SEARCHES:
            return self._by_time()
        with log.searching():
            found = self._search()
        if found and found.confirmed:
            log.culprits.add(_shape(found.request))
        return found

    def _search(self) -> Culprit | None:
        own = _distinct([each for each in self._recent if each.at >= self._own_since])
        earlier = _distinct([each for each in self._recent if each.at < self._own_since])
        guess = self._by_time()
        # With no reset in between, the watchdogs of other requests may still be due.
        if (
            self._survived
            and self._health.crash
            and all(self._replay([]) is not None for _ in range(_MAX_DUE))
        ):
            self._device.health.console.repeating.add(without_numbers(self._health.crash.cause))
            return guess
        delay = self._replay(own)
        if delay is not None and delay <= CONSOLE_LAG_S and not is_starvation(self._health):
            self._device.requests.prompt_crashes.add(self._key)
            return None
        if delay is not None and not self._survived and self._replay([]) is not None:  # it needs no request
            return guess
        suspects = earlier if delay is None else own
        if guess and self._replay([guess.request]) is not None:
            return Culprit(guess.request, confirmed=True)
        if not suspects or (delay is None and self._replay(suspects) is None):
            return guess
        if (found := _bisect(suspects, lambda some: self._replay(some) is not None)) is None:
            return guess
        alike = [each for each in self._recent if _shape(each) == _shape(found)]
        return Culprit(self._nearest(alike) or found, confirmed=True)

    def _by_time(self) -> Culprit | None:
        nearest = self._nearest(self._recent) if is_starvation(self._health) else None
        return Culprit(nearest, False) if nearest and self._miss(nearest) <= _TIMING_SLACK_S else None

    def _nearest(self, requests: list[SentRequest]) -> SentRequest | None:
        return min(requests, key=self._miss, default=None)

    def _miss(self, request: SentRequest) -> float:
        return abs(self._shown_at - _watchdog_s(self._device) - request.at)

    def _time_of(self, health: Health) -> float:
        cause = health.crash.cause if health.crash else ""
        return self._device.requests.console_time(cause, self._device.health.console.mark)

    def _replay(self, requests: list[SentRequest]) -> float | None:
        """How long after the last of them the device crashed. None if it did not."""
        monitor = self._device.health
        for request in requests:
            send_again(self._device, request)
            if monitor.console.health():
                break
        sent_at = monotonic()
        if (health := monitor.console.health(self._window)) is None:
            return None
        shown_at = self._time_of(health)
        if self._survived and len(requests) > 1:  # or the watchdog of a later one would fall to the next try
            sleep(max(sent_at + self._window - monotonic(), 0))
        monitor.recover(health)
        return None if health.state == "lost" else shown_at - sent_at


def delayed_call(device: Device, up_since: float, own_since: float, broke: str = CRASH) -> Culprit | None:
    """For a restart or hang that no console explains: the call that was answered, and caused it later.

    Requests from `own_since` on are those of the test or case in flight. Call it once the device is back.
    May raise as `recover` does.
    """
    log, monitor, window = device.requests, device.health, late_window(device)
    recent = log.between(max(own_since - window, up_since), monotonic())
    calls = _distinct(list(filter(does_work, recent)))
    if again := next((each for each in calls if _shape(each) in log.culprits), None):
        return Culprit(again, confirmed=True)
    if not calls or log.searches >= _MAX_SEARCHES:
        return None

    def restarts(requests: list[SentRequest], patience: float = window) -> bool:
        monitor.watch()
        send_again(device, *requests)
        health = monitor.await_restart(patience)
        return health.state != "alive" and monitor.recover(health).broke == broke

    last = [each for each in recent if each.at >= own_since and b"initialize" not in each.payload][-1:]
    with log.searching():
        is_prompt = bool(last) and restarts(last, 0)
        found = _bisect(calls, restarts) if not is_prompt and restarts(calls) else None
    if found is None:
        return None
    log.culprits.add(_shape(found))
    if not (tool := tool_of(found.payload)):
        return Culprit(found, confirmed=True)
    is_shared = found.sender.is_packaged and log.first_calls[tool] >= recent[0].at
    return Culprit(found, confirmed=True, shared=TOOL_CALL + tool if is_shared else "")


def _bisect(suspects: list[SentRequest], crashes: Callable[[list[SentRequest]], bool]) -> SentRequest | None:
    """Together they crash the device. None if no one of them does."""
    shown = True
    while len(suspects) > 1:
        half = len(suspects) // 2
        shown = crashes(suspects[:half])
        suspects = suspects[:half] if shown else suspects[half:]
    return suspects[0] if shown or crashes(suspects) else None


def send_again(device: Device, *requests: SentRequest) -> None:
    """In one session while that lasts, as after many new ones a lost session is no sign of a restart."""
    for route, group in groupby(requests, lambda each: Route(each.transport, each.revision)):
        waiting = deque(each.payload for each in group)
        while waiting:
            context, payload = CheckContext(device, route), waiting.popleft()
            with contextlib.suppress(Violation, SkipCheck):
                context.begin(None)
                mcp = context.connect()
                while _session_outlasts(mcp, payload) and waiting:
                    payload = waiting.popleft()
            context.close_sessions()


def _session_outlasts(mcp: ClientSession, payload: bytes) -> bool:
    if payload == GET_PAYLOAD:
        mcp.listen()
        return False
    delivery = mcp.probe(payload).delivery
    return not (delivery.failure or delivery.status == 404 or mcp.transport.endpoint.capacity.binds_sessions)


def _watchdog_s(device: Device) -> float:
    return device.profile.limits.watchdog_s or USUAL_WATCHDOG_S


def _shape(request: SentRequest) -> bytes:
    return _NUMBER_AS_ID.sub(b"", request.payload)


def _distinct(requests: list[SentRequest]) -> list[SentRequest]:
    return list({_shape(request): request for request in requests}.values())[:_MAX_SUSPECTS]

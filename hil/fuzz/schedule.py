"""Which case starts next, and whose turn it is to call a tool. Threads share it, and it sends nothing."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hil.fuzz.demands import Call, Demand, Limits
from hil.fuzz.steps import Case, requests_in
from hil.fuzz.target import Disturbed

Job = tuple[Case, Demand]


def longest_first(jobs: Iterable[Job]) -> list[Job]:
    """What cannot overlap with much would be left over at the end. Writes take turns, so are the longest.

    A case for several sockets seldom finds them free, except from one like it. Reads go last and side
    by side, as each would hold up the writes.
    """

    def length(job: Job) -> tuple[bool, int, bool, int, int]:
        case, demand = job
        writes = demand.is_one_call and demand.call is Call.WRITE
        return writes, demand.sockets, demand.call is not Call.READ, requests_in(case), demand.sessions

    return sorted(jobs, key=length, reverse=True)


@dataclass(eq=False)
class Turn:
    """The right to call a tool."""

    call: Call
    lasts: bool = False  # until a reply that is not waited for has come, or its case ends


class Schedule:
    """Hands out jobs in their order, as far as the limits let it. A write overlaps with no other call."""

    def __init__(self, jobs: Iterable[Job], limits: Limits) -> None:
        self.lock = threading.RLock()  # hold it to call `next`, and from `end` until the `next` after it
        # Waking a thread in vain costs a tenth of what a case does.
        self._job_fits, self._turn_passed = threading.Condition(self.lock), threading.Condition(self.lock)
        self.limits = limits
        self._waiting: dict[Demand, deque[tuple[int, Case]]] = {}
        for place, (case, demand) in enumerate(jobs):
            self._waiting.setdefault(demand, deque()).append((place, case))
        self._running: list[Demand] = []
        self._queued: deque[Turn] = deque()
        self._calling: list[Turn] = []
        self.is_stopped = False

    def next(self) -> Job | None:
        """Waits until one fits. None once all have started, or after `stop`."""
        while self._waiting and not self.is_stopped:
            if demand := self._first_that_fits():
                _, case = self._waiting[demand].popleft()
                if not self._waiting[demand]:
                    del self._waiting[demand]
                self._running.append(demand)
                if len(self._running) < self.limits.sockets and self._first_that_fits():
                    self._job_fits.notify()
                return case, demand
            self._job_fits.wait()
        self._job_fits.notify_all()
        return None

    def end(self, demand: Demand) -> None:
        self._running.remove(demand)

    def start_no_more(self) -> None:
        """Those that have started go on."""
        with self.lock:
            self._waiting.clear()

    def stop(self) -> None:
        with self.lock:
            self.is_stopped = True
            self._job_fits.notify_all()
            self._turn_passed.notify_all()

    def take_turn(self, turn: Turn, connect: Callable[[], None]) -> None:
        """Connecting is no part of a turn."""
        if self.limits.keeps_alive:
            connect()
        # A server that closes each connection may serve them in order, so only the next in line opens one.
        with self.lock:
            self._queued.append(turn)
            self._wait_for(lambda: self._queued[0] is turn and not any(each.lasts for each in self._calling))
        connect()
        with self.lock:
            self._wait_for(lambda: _may_overlap(turn.call, (each.call for each in self._calling)))
            self._calling.append(self._queued.popleft())
            self._turn_passed.notify_all()

    def end_turn(self, turn: Turn) -> None:
        with self.lock:
            self._calling.remove(turn)
            self._turn_passed.notify_all()

    def _first_that_fits(self) -> Demand | None:
        for demand in sorted(self._waiting, key=lambda each: self._waiting[each][0][0]):
            if not self._would_idle(demand) and demand.fits(self._running, self.limits):
                return demand
        return None

    def _wait_for(self, done: Callable[[], bool]) -> None:
        self._turn_passed.wait_for(lambda: self.is_stopped or done())
        if self.is_stopped:  # a call that was given up may still be running
            raise Disturbed

    def _would_idle(self, demand: Demand) -> bool:
        """It would hold a socket while it waits for its turn. That pays if it saves a wait to connect."""
        if not demand.is_one_call:
            return False
        others = [each for each in self._running if each.is_one_call]
        if len(others) == 1 and others[0].loses_connection:
            return False
        return not _may_overlap(demand.call, (each.call for each in others))


def _may_overlap(call: Call, others: Iterable[Call]) -> bool:
    return all(Call.WRITE not in (call, other) for other in others)

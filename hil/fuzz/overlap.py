"""Sends cases several at a time. It only sorts out those that went well: the rest must be sent alone."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.errors import SkipCheck, Violation
from hil.fuzz.demands import Demand, Limits, demand_of, demand_of_call
from hil.fuzz.driver import BUSY, Driver
from hil.fuzz.steps import MAIN, Case, Step
from hil.fuzz.target import Disturbed, LaneMaker, LaneTarget, Symptom

_GLANCE_S = 0.05  # between looks at the console
_RECENT = 16  # cases before a disturbance that may have caused it


@dataclass
class Batch:
    """What became of some cases."""

    started: list[Case] = field(default_factory=list)
    ended: list[Case] = field(default_factory=list)
    symptoms: list[tuple[Case, Symptom]] = field(default_factory=list)
    disturbed: list[Case] = field(default_factory=list)  # dropped, refused as busy, slow or unanswered
    recent: list[Case] = field(default_factory=list)  # from a little before the first of those
    fatal: Symptom | None = None


class _Lane(Driver):
    """A driver with connections of its own, which leaves every doubt to the one that sends alone."""

    def __init__(self, target: LaneTarget, main: Driver) -> None:
        super().__init__(target, main.surface, main.screen)
        self.lane, self.tools, self.ordinary = target, main.tools, main.ordinary
        self.take_turn: Callable[[Step], contextlib.AbstractContextManager[None]] | None = None

    def _send(self, mcp: ClientSession, step: Step, *, again: bool = False) -> Symptom | None:
        with self.take_turn(step) if self.take_turn else contextlib.nullcontext():
            return super()._send(mcp, step, again=again)

    def _judge_delivery(self, mcp: ClientSession, sent: Sent, *, owed: bool, in_time: bool) -> Symptom | None:
        if sent.delivery.status in BUSY:
            raise Disturbed
        return super()._judge_delivery(mcp, sent, owed=owed, in_time=in_time)


class Overlap:
    """One thread for each socket. Only the calling thread asks about the device's health."""

    def __init__(self, driver: Driver, maker: LaneMaker, limits: Limits) -> None:
        self.limits = limits
        self._driver = driver
        self._lanes = [_Lane(maker.lane(), driver) for _ in range(limits.sockets)]
        self._changed = threading.Condition()
        self._free: list[_Lane] = []
        self._waiting: list[tuple[Case, Demand]] = []
        self._running: list[Demand] = []
        self._queued: list[Demand] = []  # calls of running cases, which go before new cases
        self._stopped = False

    def takes(self, case: Case) -> bool:
        demand = demand_of(case, self._driver.surface)
        return self.limits.sockets > 1 and demand is not None and demand.fits([], self.limits)

    def run(self, cases: Sequence[Case], slow_s: float, *, in_order: bool = False) -> Batch:
        """Stops at the first disturbance, such as a request that takes `slow_s`. It must take each case."""
        driver, batch = self._driver, Batch()
        demands = [(case, demand) for case in cases if (demand := demand_of(case, driver.surface))]
        if not in_order:  # what cannot overlap with much goes first, or it would be left over at the end
            demands.sort(key=lambda each: (-each[1].requests, not each[1].writes, -each[1].sessions))
        self._waiting, self._stopped = demands, False
        self._free = lanes = self._lanes[: self.limits.sockets]
        lanes, main = [*lanes], driver.lasting_session()
        if main is not None:
            for lane in lanes:
                lane.lane.lend(main)
                lane.clients.get(MAIN)
            self._work_off(lanes, batch, slow_s)
        driver.history.extend(batch.started)
        first = min(map(batch.ended.index, batch.disturbed), default=len(batch.ended))
        recent = set(batch.ended[max(first - _RECENT, 0) :])
        batch.recent = [case for case in batch.started if case in recent]
        if batch.disturbed:
            batch.fatal = driver.examine()
        else:
            symptom = driver.run((Step("send", driver.surface.idle),))
            batch.fatal = symptom if symptom and symptom.is_fatal else None
        return batch

    def _work_off(self, lanes: list[_Lane], batch: Batch, slow_s: float) -> None:
        with ThreadPoolExecutor(len(lanes)) as pool:
            workers = [pool.submit(self._work, batch, slow_s) for _ in lanes]
            try:
                for worker in workers:
                    while not (worker.done() or self._driver.target.crash()):
                        try:
                            worker.result(_GLANCE_S)
                        except TimeoutError:
                            continue
            finally:  # also on Ctrl-C
                self._stop()
                if not all(worker.done() for worker in workers):
                    for lane in lanes:
                        lane.lane.interrupt()
        for lane in lanes:
            lane.clients.close_all()
            lane.history.clear()
            self._driver.examined += lane.examined
            lane.examined.clear()
        for worker in workers:
            worker.result()

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _work(self, batch: Batch, slow_s: float) -> None:
        while job := self._next(batch):
            case, demand, held = job
            for other in held[1:]:
                other.lane.drop_idle()
            held[0].take_turn = self._turn if demand.by_step else None
            started, went_well = time.monotonic(), False
            try:
                if symptom := held[0].run(case):
                    batch.symptoms.append((case, symptom))
                went_well = demand.by_step or time.monotonic() - started < slow_s * demand.requests
            except (Disturbed, SkipCheck, Violation):
                pass
            finally:
                with self._changed:
                    if not went_well:
                        batch.disturbed.append(case)
                        self._stopped = True
                    batch.ended.append(case)
                    self._running.remove(demand)
                    self._free += held
                    self._changed.notify_all()

    @contextlib.contextmanager
    def _turn(self, step: Step) -> Iterator[None]:
        if (demand := demand_of_call(step, self._driver.surface)) is None:
            yield
            return
        with self._changed:
            self._queued.append(demand)
            self._changed.wait_for(lambda: demand.fits(self._running, self.limits))
            self._queued.remove(demand)
            if self._stopped:  # a call that was given up may still be running
                raise Disturbed
            self._running.append(demand)
        try:
            yield
        except Disturbed:
            self._stopped = True
            raise
        finally:
            with self._changed:
                self._running.remove(demand)
                self._changed.notify_all()

    def _next(self, batch: Batch) -> tuple[Case, Demand, list[_Lane]] | None:
        with self._changed:
            while self._waiting and not self._stopped:
                for index, (case, demand) in enumerate(self._waiting):
                    if demand.fits([*self._running, *self._queued], self.limits):
                        del self._waiting[index]
                        self._running.append(demand)
                        batch.started.append(case)
                        return case, demand, [self._free.pop() for _ in range(demand.sockets)]
                self._changed.wait()
        return None

"""Sends cases several at a time. It only sorts out those that went well: the rest must be sent alone."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.errors import SkipCheck, Violation
from hil.fuzz.demands import Call, Limits, call_of, demand_of
from hil.fuzz.driver import BUSY, Driver
from hil.fuzz.schedule import Job, Schedule, Turn
from hil.fuzz.steps import MAIN, Case, Step, requests_in
from hil.fuzz.target import Disturbed, LaneMaker, LaneTarget, Symptom

_GLANCE_S = 0.05  # between looks at the console
_MOST_DROPPED = 10  # in one batch: more may be a sign that we ask too much
_RECENT = 16  # cases before a disturbance that may have caused it


@dataclass
class Batch:
    """What became of some cases."""

    ends_at_a_symptom: bool = False  # it is so long that the device may not last until the follow-up
    started: list[Case] = field(default_factory=list)
    ended: list[Case] = field(default_factory=list)
    symptoms: list[tuple[Case, Symptom]] = field(default_factory=list)
    dropped: list[Case] = field(default_factory=list)  # or refused as busy, by a device that carried on
    disturbed: list[Case] = field(default_factory=list)  # the same, slow or unanswered, which ended the batch
    recent: list[Case] = field(default_factory=list)  # from a little before the first of those
    fatal: Symptom | None = None


class _Lane(Driver):
    """A driver with connections of its own, which leaves every doubt to the one that sends alone."""

    def __init__(self, target: LaneTarget, main: Driver) -> None:
        super().__init__(target, main.surface, main.screen)
        self.lane, self.tools, self.ordinary = target, main.tools, main.ordinary
        self._turn: Turn | None = None

    def run_job(self, job: Job, schedule: Schedule, slow_s: float) -> Symptom | None:
        """Raises Disturbed if it did not go well. Unless the device has carried on, no more jobs start."""
        case, self._demand = job
        self._schedule, self._deadline = schedule, time.monotonic() + slow_s * requests_in(case)
        carries_on = False
        try:
            symptom = self.run(case)
            if not (carries_on := time.monotonic() < self._deadline):
                raise Disturbed
            return symptom
        except (Disturbed, SkipCheck, Violation):
            may_be_writing = self._turn and self._turn.call is Call.WRITE
            carries_on = not may_be_writing and time.monotonic() < self._deadline and self._is_served()
            raise Disturbed from None
        finally:
            if not carries_on:
                schedule.stop()  # before the next call gets its turn
            self._end_turn()

    def _is_served(self) -> bool:
        with contextlib.suppress(Disturbed, SkipCheck, Violation):
            self.clients.end_case()
            return not (self._schedule.is_stopped or self.run((Step("send", self.surface.idle),)))
        return False

    def _take(self, mcp: ClientSession, step: Step) -> Symptom | None:
        demand = self._demand
        if not self._schedule.limits.keeps_alive:
            self.lane.drop_idle()  # the device may be closing it without having said so
        call = demand.call if demand.is_one_call or not demand.call else call_of(step, self.surface)
        if call and not self._turn:
            asked = time.monotonic()
            turn = Turn(call) if step.action == "send" else Turn(demand.call, lasts=True)
            self._schedule.take_turn(turn, lambda: self.lane.connect_ahead(mcp))
            self._turn = turn
            self._deadline += time.monotonic() - asked
        symptom = super()._take(mcp, step)
        if self._turn and not (self._turn.lasts and self.clients.awaits_replies):
            self._end_turn()
        return symptom

    def _end_turn(self) -> None:
        if self._turn:
            self._schedule.end_turn(self._turn)
            self._turn = None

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
        self._free: list[_Lane] = []

    def jobs(self, cases: Iterable[Case]) -> Iterator[Job]:
        """For those that need not be alone."""
        surface, limits = self._driver.surface, self.limits
        demands = ((case, demand_of(case, surface, limits)) for case in cases if limits.sockets > 1)
        return ((case, demand) for case, demand in demands if demand)

    def run(
        self,
        jobs: list[Job],
        batch: Batch,
        slow_s: float,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """Fills in `batch`. Stops at the first sign of trouble, such as a request that takes `slow_s`."""
        driver = self._driver
        lanes = self._lanes[: self.limits.sockets]
        self._free = [*lanes]
        if (main := driver.lasting_session()) is not None:
            for lane in lanes:
                lane.lane.lend(main)
                lane.clients.get(MAIN)
            self._work_off(lanes, Schedule(jobs, self.limits), batch, slow_s, on_progress)
        driver.history.extend(batch.started)
        first = min(map(batch.ended.index, batch.disturbed), default=len(batch.ended))
        recent = set(batch.ended[max(first - _RECENT, 0) :])
        if batch.dropped and not batch.disturbed:  # a restart may be over so soon that the rest went on
            first = batch.ended.index(batch.dropped[0])
            recent.update(batch.ended[max(first - _RECENT, 0) : first + len(lanes)])
        batch.recent = [case for case in batch.started if case in recent]
        if batch.disturbed:
            batch.fatal = driver.examine()
        else:
            symptom = driver.run((Step("send", driver.surface.idle),))
            batch.fatal = symptom if symptom and symptom.is_fatal else None
        for each in filter(None, [batch.fatal, *(symptom for _, symptom in batch.symptoms)]):
            each.overlapped = True

    def _work_off(
        self,
        lanes: list[_Lane],
        schedule: Schedule,
        batch: Batch,
        slow_s: float,
        on_progress: Callable[[], None],
    ) -> None:
        with ThreadPoolExecutor(len(lanes)) as pool:
            workers = [pool.submit(self._work, schedule, batch, slow_s) for _ in lanes]
            try:
                while wait(workers, _GLANCE_S).not_done and not self._driver.target.crash():
                    on_progress()
            finally:  # also on Ctrl-C
                schedule.stop()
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

    def _work(self, schedule: Schedule, batch: Batch, slow_s: float) -> None:
        """The lock is kept from one job to the next, so that writes stay on one connection."""
        with schedule.lock:
            while job := schedule.next():
                case, demand = job
                held = [self._free.pop() for _ in range(demand.sockets)]
                batch.started.append(case)
                went_well = False
                schedule.lock.release()
                try:
                    for other in held[1:]:
                        other.lane.drop_idle()
                    if symptom := held[0].run_job(job, schedule, slow_s):
                        batch.symptoms.append((case, symptom))
                        if batch.ends_at_a_symptom:
                            schedule.start_no_more()
                    went_well = True
                except Disturbed:
                    pass
                finally:
                    schedule.lock.acquire()
                    if not went_well:
                        (batch.disturbed if schedule.is_stopped else batch.dropped).append(case)
                        if len(batch.dropped) >= _MOST_DROPPED:
                            schedule.stop()
                    batch.ended.append(case)
                    self._free += held
                    schedule.end(demand)

"""The load generator: calls back to back, on several connections, or at a fixed rate."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter

from hil.perf.callers import Caller, Timing
from hil.perf.operations import Operation
from hil.report.metrics import Histogram, Metric, bucket

LATENCY_RESOLUTION_MS = 0.1  # what the host's own scheduling adds or takes


@dataclass
class Round:
    """Its size does not grow with the number of calls. Failed calls are counted, and never timed."""

    last_byte: Counter[float] = field(default_factory=Counter)
    first_byte: Counter[float] = field(default_factory=Counter)
    errors: int = 0
    timeouts: int = 0
    busy_seconds: float = 0.0
    reply_bytes: int = 0

    @property
    def calls(self) -> int:
        return self.last_byte.total()

    @property
    def histogram(self) -> Histogram:
        return sorted(self.last_byte.items())

    def add(self, timing: Timing, *, queued: float = 0.0) -> None:
        if timing.failure is None:
            self.last_byte[bucket((timing.seconds + queued) * 1000)] += 1
            self.first_byte[bucket((timing.first_byte - timing.sent) * 1000)] += 1
            self.busy_seconds += timing.seconds
            self.reply_bytes += timing.reply_bytes
        elif timing.failure == "timeout":
            self.timeouts += 1
        else:
            self.errors += 1


def latency_metric(name: str, rounds: Sequence[Round], *, x: float | None = None) -> Metric:
    return Metric(
        name=name,
        unit="ms",
        histograms=[each.histogram for each in rounds],
        errors=sum(each.errors for each in rounds),
        timeouts=sum(each.timeouts for each in rounds),
        resolution=LATENCY_RESOLUTION_MS,
        x=x,
    )


def back_to_back(
    caller: Caller, operation: Operation, seconds: float, calls: int, stop: threading.Event | None = None
) -> Round:
    """At least one call, then until either limit. A timeout ends the round."""
    measured, deadline = Round(), perf_counter() + seconds
    for _ in range(calls):
        measured.add(operation.run(caller))
        if measured.timeouts or perf_counter() > deadline or (stop and stop.is_set()):
            break
    return measured


@dataclass(frozen=True)
class Burst:
    """The calls that several connections made at once."""

    rounds: list[Round]  # one for each connection
    seconds: float
    cpu_seconds: float  # of this process

    @property
    def rate(self) -> float:
        return sum(each.calls for each in self.rounds) / self.seconds


def concurrently(callers: Sequence[Caller], operation: Operation, seconds: float, calls: int) -> Burst:
    stop = threading.Event()
    with ThreadPoolExecutor(len(callers)) as pool:
        started, cpu_started = perf_counter(), time.process_time()
        try:
            rounds = list(pool.map(lambda one: back_to_back(one, operation, seconds, calls, stop), callers))
        finally:
            stop.set()  # on Ctrl-C
        return Burst(rounds, perf_counter() - started, time.process_time() - cpu_started)


def at_fixed_rate(caller: Caller, operation: Operation, rate: float, seconds: float) -> Round:
    """A call that has to wait for the one before it is charged that wait, as its user would be.

    Without this, a stall would count as one slow call among thousands (coordinated omission).
    """
    measured, started = Round(), perf_counter()
    free_at = started
    count = max(1, round(rate * seconds))
    for index in range(count):
        due = started + index / rate
        time.sleep(max(0.0, due - perf_counter()))
        timing = operation.run(caller)
        queued = max(0.0, free_at - due)
        measured.add(timing, queued=queued)
        # On the device's clock: oversleeping here is no delay of the device.
        free_at = due + queued + max(0.0, timing.seconds)
        if timing.failure == "timeout" or perf_counter() - due > caller.timeout:
            measured.timeouts += count - index - 1
            break
    return measured

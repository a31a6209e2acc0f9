"""Calls on several connections at once, and at a fixed rate."""

import contextlib

from hil.device.context import CheckContext
from hil.perf import causes
from hil.perf.callers import Caller, HttpCaller, open_caller
from hil.perf.load import Burst, at_fixed_rate, back_to_back, concurrently, latency_metric
from hil.report.metrics import Measurements, Metric
from suites.perf.support import workload

_LEVELS = (1, 2, 4, 6)
_USUAL_SOCKETS = 5  # ESP-IDF's server has 7, and other clients may hold some
_RATES = (1, 2, 5, 10, 20, 50, 100)


def by_concurrency(context: CheckContext) -> Measurements:
    effort = workload.effort(context)
    with contextlib.ExitStack() as stack:
        callers = _callers(context, stack)
        idle = workload.idle(callers[0].mcp)
        bursts: dict[int, list[Burst]] = {level: [] for level in _LEVELS if level <= len(callers)}
        for level in list(bursts) * (effort.rounds // 2):
            if not any(each.timeouts for burst in bursts[level] for each in burst.rounds):
                bursts[level].append(concurrently(callers[:level], idle, 1.5 * effort.slice_seconds, 10**6))
    found = Measurements()
    for level, each in bursts.items():
        rounds = [one for burst in each for one in burst.rounds]
        saturated = causes.saturated_tester(each)
        metric = Metric(
            name=f"throughput.{level}",
            unit="calls/s",
            better=None if saturated else "higher",
            values=[burst.rate for burst in each],
            errors=sum(one.errors for one in rounds),
            timeouts=sum(one.timeouts for one in rounds),
            x=level,
        )
        found.metrics.append(metric)
        if saturated:
            found.notes.append(f"{metric.name} is the limit of this computer, not of the device.")
    return found


def at_a_fixed_rate(context: CheckContext) -> Measurements:
    """At a round rate below half of what the device manages, so that runs agree on it."""
    effort = workload.effort(context)
    mcp = context.connect()
    idle = workload.idle(mcp)
    with contextlib.closing(open_caller(mcp)) as caller:
        pace = back_to_back(caller, idle, 2 * effort.slice_seconds, 20)
        max_rate = pace.calls / pace.busy_seconds if pace.calls else 0
        rate = context.profile.perf.rate or max(rate for rate in _RATES if rate == 1 or rate <= max_rate / 2)
        rounds = []
        for _ in range(effort.rounds // 3):
            rounds.append(at_fixed_rate(caller, idle, rate, 7 * effort.slice_seconds))
            if rounds[-1].timeouts:
                break
    context.release(mcp)
    return Measurements(metrics=[latency_metric(f"fixed-rate.{rate}", rounds)])


def _callers(context: CheckContext, stack: contextlib.ExitStack) -> list[Caller]:
    def connect() -> Caller:
        mcp = context.connect()
        stack.callback(context.release, mcp)
        return stack.enter_context(contextlib.closing(open_caller(mcp)))

    callers, limits = [connect()], context.profile.limits
    capacity = context.device.capacity
    most = min(capacity.sockets or (limits.sockets or _USUAL_SOCKETS) - 1, capacity.sessions or _LEVELS[-1])
    if context.device.endpoints[context.transport].line is not None:
        most = 1
    elif not isinstance(callers[0], HttpCaller):
        most = min(most // 2, limits.streams or most)  # each may hold a stream and a socket beside it
    while len(callers) < min(most, _LEVELS[-1]):
        callers.append(connect())
    return callers

"""The heap's slope over each operation, repeated."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.perf.callers import open_caller
from hil.perf.leaks import FIRST_CALLS, Trend, follow
from hil.perf.operations import Operation
from hil.report.metrics import Measurements, Metric, amount
from suites.perf.support import workload
from suites.perf.support.heap import HeapGauge

Repeat = Callable[[int], bool]

_HEAP_RESOLUTION = 1024
_MAX_NAMED = 6
_READINGS_OF_A_SEARCH = 10
_ALL = "all requests in turn"
_NEW_CONNECTION = "a new connection"


@dataclass
class HeapSurvey:
    """Measures the heap that each operation loses."""

    measurements: Measurements
    leaks: dict[str, Trend] = field(default_factory=dict)


def survey(context: CheckContext) -> HeapSurvey:
    effort = workload.effort(context)
    gauge = HeapGauge(context, mcp := context.connect())
    found = HeapSurvey(Measurements())
    metrics, notes = found.measurements.metrics, found.measurements.notes
    for name, value in gauge.figures().items():
        resolution = _HEAP_RESOLUTION // (8 if name == "stack_headroom" else 1)
        metrics.append(
            Metric(name=f"heap.{name}", unit="B", better="higher", values=[value], resolution=resolution)
        )
    repeats = dict(_repeats(context, mcp))
    seconds = effort.leak_seconds
    every_s = context.profile.perf.heap.every_s or 0
    if every_s * _READINGS_OF_A_SEARCH > seconds:  # there is time for one search only
        seconds, each = every_s * _READINGS_OF_A_SEARCH, list(repeats.values())
        repeats = {_ALL: lambda count: all(repeat(count) for repeat in each)}
    deadline = time.monotonic() + seconds
    left_out = []
    for name, repeat in repeats.items():
        if name == _NEW_CONNECTION and workload.idle(mcp).name in found.leaks:
            continue  # each connection carries that request, and would be blamed for its leak
        if time.monotonic() > deadline or gauge.free() < metrics[0].values[0] / 3:
            left_out.append(name)
            continue
        # One suspect gets time to be confirmed, even if that leaves none for the rest.
        trend = follow(
            repeat,
            gauge.free,
            calls=effort.leak_calls,
            deadline=deadline + 2 * seconds,
            known_losses=[leak.loss for leak in found.leaks.values()],
        )
        curve = [(float(calls), float(free)) for calls, free in trend.curve]
        loss = 0.0 if trend.verdict == "steady" else trend.loss
        metrics.append(Metric(name=f"leak.{name}", unit="B/call", better=None, values=[loss], curve=curve))
        if trend.verdict == "leak":
            found.leaks[name] = trend
            notes.append(
                f"{name} lost {amount(trend.loss)} bytes a call, {trend.lost} in {trend.calls} calls."
            )
        elif trend.verdict == "undecided" and trend.calls > FIRST_CALLS:
            notes.append(
                f"The heap still fell after {trend.calls} calls of {name}: add --mcp-effort nightly."
            )
        elif trend.verdict == "undecided":
            left_out.append(name)
    if left_out:
        more = f" and {len(left_out) - _MAX_NAMED} more" if len(left_out) > _MAX_NAMED else ""
        notes.append(
            f"Not searched for leaks, for lack of time or heap: {', '.join(left_out[:_MAX_NAMED])}{more}."
        )
    context.release(mcp)
    return found


def _repeats(context: CheckContext, mcp: ClientSession) -> Iterator[tuple[str, Repeat]]:
    """What every firmware has comes first, and its own tools last."""
    ordinary = context.once(workload.ordinary)
    tools = [operation for operation in ordinary if operation.method == "tools/call"]
    for operation in [*(op for op in ordinary if op not in tools), *workload.error_paths(context)]:
        yield operation.name, _calls(mcp, operation)
    if mcp.transport.finishes_deliveries:
        yield _NEW_CONNECTION, _calls(mcp, replace(workload.idle(mcp), new_connection=True))
    # SSE would wait for its few stream slots, and a session that we cannot end rightly holds its memory.
    capacity = context.device.capacity
    has_capacity = not capacity.keeps_sessions and capacity.sessions != 1 and not context.settings.listen
    if mcp.transport.name in ("streamable-http", "websocket") and not mcp.stateless and has_capacity:
        yield "a new session", lambda count: _sessions(context, count)
    if mcp.stateless and mcp.transport.name == "streamable-http":
        yield "a subscription", lambda count: _sessions(context, count)
    for operation in tools:
        yield operation.name, _calls(mcp, operation)


def _calls(mcp: ClientSession, operation: Operation) -> Repeat:
    def repeat(count: int) -> bool:
        with contextlib.closing(open_caller(mcp, quick_ack=True)) as caller:
            return all(operation.run(caller).failure != "timeout" for _ in range(count))

    return repeat


def _sessions(context: CheckContext, count: int) -> bool:
    for _ in range(count):
        mcp = context.connect()
        if mcp.stateless:
            mcp.listen()
        context.release(mcp)
    return True

"""Calls one after another. All operations take turns, so a bad moment hits each of them a little."""

import contextlib
import socket
import statistics
import time
from dataclasses import replace
from urllib.parse import urlsplit

from hil.device.context import CheckContext
from hil.perf import causes
from hil.perf.callers import Caller, HttpCaller, open_caller
from hil.perf.load import Round, back_to_back, latency_metric
from hil.perf.operations import Operation
from hil.report.metrics import Measurements, Metric, merge
from suites.perf.support import workload

_PAUSE_S = 0.12  # longer than a Wi-Fi station stays awake after traffic
_CONSOLE_BAUD = 115200
_LOCAL_MS = 2.0  # no radio is that quick
_RELAY_TRIALS = 7
_NEW_CONNECTION_CALLS = 10  # a device keeps each closed connection for minutes


def by_method(context: CheckContext) -> Measurements:
    effort = workload.effort(context)
    operations = context.once(workload.ordinary)
    tools = [operation for operation in operations if operation.method == "tools/call"]
    plan = {f"latency.{op.name}": op for op in operations if op not in tools[effort.timed_tools :]}
    found = Measurements(round_trip_ms=_round_trip_ms(context), left_out=context.once(workload.left_out))
    mcp = context.connect()
    idle = workload.idle(mcp)
    plan = {f"latency.{idle.name}": idle} | plan
    console = context.device.board.console if context.device.board else None
    with contextlib.closing(open_caller(mcp)) as caller:
        if isinstance(caller, HttpCaller):
            plan["latency.new-connection"] = replace(idle, new_connection=True)
        mark = console.mark() if console else 0
        first = back_to_back(caller, idle, effort.slice_seconds, 20)  # also warms the connection up
        rested = _after_pauses(caller, idle, effort.rounds // 2)
        printed = sum(len(line) + 2 for line in console.lines(mark)) if console else 0
        rounds = _take_turns(context, caller, plan)
        if isinstance(caller, HttpCaller) and _may_be_relayed(context, found.round_trip_ms, first):
            found.round_trip_ms = _relayed_handshake_ms(caller, idle) or found.round_trip_ms
    context.release(mcp)
    found.metrics = [latency_metric(name, each) for name, each in rounds.items()]
    busy, first_byte = found.metrics[0].histogram, None
    if isinstance(caller, HttpCaller):
        histograms = [sorted(each.first_byte.items()) for each in rounds[f"latency.{idle.name}"]]
        first_byte = merge(histograms)
        metric = latency_metric(f"first-byte.{idle.name}", [])
        found.metrics.append(metric.model_copy(update={"histograms": histograms}))
    found.metrics.append(latency_metric(f"after-a-pause.{idle.name}", rested))
    board, bench = context.device.board, context.settings.bench
    calls = first.calls + sum(each.calls for each in rested)
    power_save = board.network.announced.get("power_save") if board else None
    seen = [
        causes.nagle(busy, first_byte, found.round_trip_ms),
        causes.power_save(busy, found.metrics[-1].histogram, power_save),
        causes.console_logging(printed // max(calls, 1), busy, (bench and bench.baud) or _CONSOLE_BAUD),
    ]
    found.notes = [cause for cause in seen if cause]
    return found


def by_size(context: CheckContext) -> Measurements:
    sizes: dict[str, int] = {}
    plan: dict[str, Operation] = {}
    for family, find in (("request-size", workload.by_request_size), ("reply-size", workload.by_reply_size)):
        for size, operation in find(context).items():
            sizes[f"{family}.{size}"], plan[f"{family}.{size}"] = size, operation
    mcp = context.connect()
    with contextlib.closing(open_caller(mcp)) as caller:
        rounds = _take_turns(context, caller, plan, share=0.4)
    context.release(mcp)
    found = Measurements(metrics=[latency_metric(name, rounds[name], x=size) for name, size in sizes.items()])
    found.left_out = dict(context.once(workload.left_out))
    for name, size in sizes.items():
        rates = [size * each.calls / each.busy_seconds for each in rounds[name] if each.calls]
        # Not compared: it is the latency above, upside down.
        rate = Metric(name=name.replace("-size", "-rate"), unit="B/s", better=None, values=rates, x=size)
        found.metrics.append(rate)
    return found


def _after_pauses(caller: Caller, operation: Operation, count: int) -> list[Round]:
    rounds = []
    for _ in range(count):
        time.sleep(_PAUSE_S)
        rounds.append(back_to_back(caller, operation, 0, 1))
        if rounds[-1].timeouts:
            break
    return rounds


def _take_turns(
    context: CheckContext, caller: Caller, plan: dict[str, Operation], share: float = 1
) -> dict[str, list[Round]]:
    effort = workload.effort(context)
    rounds: dict[str, list[Round]] = {name: [] for name in plan}
    for _ in range(effort.rounds):
        for name, operation in plan.items():
            calls = _NEW_CONNECTION_CALLS if operation.new_connection else round(effort.slice_calls * share)
            if sum(each.timeouts for each in rounds[name]) > 1:
                continue
            rounds[name].append(
                latest := back_to_back(caller, operation, effort.slice_seconds * share, calls)
            )
            if (latest.timeouts or not latest.calls) and not context.device.health.answers(context.transport):
                return rounds
    return rounds


def _round_trip_ms(context: CheckContext) -> float | None:
    """The TCP handshake, which the device's network stack answers without its firmware."""
    endpoint = context.device.endpoints[context.transport]
    url = urlsplit(endpoint.url)
    if endpoint.line is not None or url.hostname is None:
        return None
    port = url.port or (443 if url.scheme in ("https", "wss") else 80)
    times = []
    with contextlib.suppress(OSError):
        with socket.create_connection((url.hostname, port), endpoint.timeout) as first:
            address = first.getpeername()[:2]  # so that no name look-up is timed
        for _ in range(5):
            time.sleep(0.02)  # lets the device drop the last one: its backlog is short
            started = time.perf_counter()
            with socket.create_connection(address, endpoint.timeout):
                times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times) if times else None


def _may_be_relayed(context: CheckContext, handshake_ms: float | None, calls: Round) -> bool:
    """A tunnel or a proxy on this computer answers the TCP handshake itself, and only then connects."""
    is_plain = context.device.endpoints[context.transport].url.startswith("http:")
    is_slow = calls.busy_seconds * 1000 > _LOCAL_MS * calls.calls
    return context.settings.running and is_plain and is_slow and (handshake_ms or _LOCAL_MS) < _LOCAL_MS


def _relayed_handshake_ms(caller: HttpCaller, idle: Operation) -> float | None:
    """How much longer a call takes if it is sent at once, than if its connection has had time to open."""
    extras = []
    for _ in range(_RELAY_TRIALS):
        at_once = replace(idle, new_connection=True).run(caller)
        if at_once.failure:
            return None
        caller.reconnect()
        time.sleep(at_once.seconds)
        if (later := idle.run(caller)).failure:
            return None
        extras.append(min(at_once.seconds - later.seconds, later.seconds) * 1000)
    extra = statistics.median(extras)
    return extra if extra > _LOCAL_MS else None

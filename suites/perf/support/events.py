"""Things that are timed a few times only: a notification, a task, a boot."""

import contextlib
import time
from collections.abc import Callable

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.perf.callers import Caller, Timing, TransportCaller, open_caller
from hil.perf.load import LATENCY_RESOLUTION_MS, Round, latency_metric
from hil.perf.operations import Operation, rehearse
from hil.report.metrics import Measurements, Metric, percentile
from hil.wire.jsonrpc import Json, dig
from hil.wire.stateless import CAPABILITIES, TASKS
from suites.perf.support import workload
from suites.support import tool_survey
from suites.support.full_client import ask_for_notifications

_NOTIFICATIONS = ("notifications/resources/updated", "notifications/message")
_CALLS_A_ROUND = 3
_TASK_TTL_MS = 2000
_WITH_TASKS: Json = {"_meta": {CAPABILITIES: {"extensions": {TASKS: {}}}}}
_NO_TASK = "no quick, allowed tool may run as a task: allow one that does"
_BOOT_RESOLUTION_MS = 150  # the bench asks a booting device only now and then


def notification_delay(context: CheckContext) -> Measurements:
    """From sending the call that causes a notification until it arrives."""
    causing = [
        (method, effect)
        for method in _NOTIFICATIONS
        for effect in tool_survey.effects(context)
        if method in effect.causes and effect.succeeded and workload.may_repeat(context, effect.tool)
        if effect.seconds < tool_survey.SLOW_S
    ]
    if not causing:
        raise SkipCheck("no allowed tool logs or changes a resource: allow one that does")
    method, effect = causing[0]
    operation = Operation(effect.name, "tools/call", {"name": effect.name, "arguments": effect.arguments})
    mcp = context.connect()
    ask_for_notifications(mcp)

    def once() -> Timing | None:
        timing = operation.run(caller)
        if timing.failure is None:
            if (arrived := caller.notified_at(method)) is None:
                return None  # a tool need not cause it each time
            timing.first_byte = timing.last_byte = arrived
            mcp.transport.wait(lambda: False, 0.01)  # a second copy must not pass for the next one
        return timing

    with contextlib.closing(TransportCaller(mcp)) as caller:
        rounds = _few_rounds(context, once)
    context.release(mcp)
    return Measurements(metrics=[latency_metric(f"notification.{method.partition('/')[2]}", rounds)])


def task_overhead(context: CheckContext) -> Measurements:
    """From creating a task until its result is in, against calling the same tool directly."""
    mcp = context.connect()
    direct, creation = (_extension_task if mcp.stateless else _core_task)(context, mcp)
    with contextlib.closing(open_caller(mcp)) as caller:
        plain = latency_metric("direct", _few_rounds(context, lambda: direct.run(caller)))
        as_task = latency_metric("task.total", _few_rounds(context, lambda: _run_task(caller, creation)))
    context.release(mcp)
    found = Measurements(metrics=[as_task])
    if plain.histogram and as_task.histogram:
        extra = percentile(as_task.histogram, 50) - percentile(plain.histogram, 50)
        overhead = Metric(
            name="task.overhead", unit="ms", better=None, values=[extra], resolution=LATENCY_RESOLUTION_MS
        )
        found.metrics.append(overhead)
    return found


def boot(context: CheckContext) -> Measurements:
    """From the reset pulse until `initialize` is answered."""
    board, effort = context.board, workload.effort(context)
    times: list[float] = []
    while len(times) < effort.rounds // 3 and sum(times) < 30_000 * effort.slice_seconds:
        started = time.perf_counter()
        context.reset_board()
        times.append((time.perf_counter() - started) * 1000)
    metrics = [Metric(name="boot.first-reply", unit="ms", values=times, resolution=_BOOT_RESOLUTION_MS)]
    if board.info.image_size:
        metrics.append(Metric(name="image.size", unit="B", values=[board.info.image_size]))
    return Measurements(metrics=metrics)


def _core_task(context: CheckContext, mcp: ClientSession) -> tuple[Operation, Operation]:
    """A plain call, and the same as a task."""
    mcp.require("tasks", "requests", "tools", "call")
    names = [tool["name"] for tool in mcp.tools() if dig(tool, "execution", "taskSupport") == "optional"]
    calls = [op for op in context.once(workload.ordinary) if dig(op.params, "name") in names]
    if not calls:
        raise SkipCheck(_NO_TASK)
    creation = Operation("task", "tools/call", {**(calls[0].params or {}), "task": {"ttl": _TASK_TTL_MS}})
    if rehearse(mcp, creation) is None:
        raise SkipCheck("the device does not create a task for a tool that may be one")
    return calls[0], creation


def _extension_task(context: CheckContext, mcp: ClientSession) -> tuple[Operation, Operation]:
    """The device decides which calls become tasks, so each is tried."""
    mcp.require("extensions", TASKS)
    for direct in context.once(workload.ordinary):
        if direct.method == "tools/call":
            params = {**(direct.params or {}), **_WITH_TASKS}
            if dig(mcp.request(direct.method, params).message, "result", "resultType") == "task":
                return direct, Operation("task", direct.method, params)
    raise SkipCheck(_NO_TASK)


def _few_rounds(context: CheckContext, once: Callable[[], Timing | None]) -> list[Round]:
    rounds = [Round() for _ in range(workload.effort(context).rounds // 2)]
    for measured in rounds * _CALLS_A_ROUND:
        if (timing := once()) is None:
            break
        measured.add(timing)
        if measured.timeouts:
            break
    return rounds


def _run_task(caller: Caller, creation: Operation) -> Timing:
    """Polls before it asks for the result, as some firmware does not block there."""
    whole = latest = creation.run(caller)
    stateless = caller.mcp.stateless  # there, the last poll brings the result
    created = dig(whole.reply, "result") if stateless else dig(whole.reply, "result", "task")
    task = {"taskId": dig(created, "taskId"), **(_WITH_TASKS if stateless else {})}
    status = dig(created, "status")
    while latest.failure is None and status == "working":
        latest = Operation("poll", "tasks/get", task).run(caller)
        status = dig(latest.reply, "result", "status")
        if latest.last_byte - whole.sent > caller.timeout:
            latest.failure = "timeout"
    if latest.failure is None and not stateless:
        latest = Operation("result", "tasks/result", task).run(caller)
    whole.last_byte, whole.failure = latest.last_byte, latest.failure
    return whole

"""Mistakes in creating tasks, and in their status and lifetime."""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError
from hil.sim.engine.session import Call
from hil.sim.engine.tasks import TERMINAL, Task
from hil.sim.faults import fault

Describe = Callable[[Task], Json]
Move = Callable[..., None]


@fault("tasks-not-declared", breaks=["tasks.capability", "tasks.undeclared-ignored"])
def tasks_not_declared(device: Device) -> None:
    """The tasks capability is missing, though the task member is still heeded."""
    del device.engine.capabilities["tasks"]


@fault("task-member-refused", breaks=["tasks.undeclared-ignored"])
@seams.handler("resources/read")
async def task_member_refused(clean: Handler, call: Call) -> Json:
    """resources/read with a task member gets an error."""
    if "task" in call.params:
        raise RpcError(INVALID_PARAMS, "Unknown member")
    return await clean(call)


@fault("task-support-unchecked", breaks=["tasks.forbidden-tool", "tasks.required-tool"])
@seams.wrap("firmware.tasks.check_support")
def task_support_unchecked(*_: Any) -> None:
    """Any tool runs with or without a task, whatever its taskSupport."""


@fault("task-runs-as-plain-call", breaks=["tasks.create"], also=["tasks.forbidden-tool"])
@seams.handler("tools/call")
async def task_runs_as_plain_call(clean: Handler, call: Call) -> Json:
    """The task member is dropped, so the tool's result comes in place of a task."""
    call.params.pop("task", None)
    return await clean(call)


@fault("task-runs-before-reply", breaks=["tasks.create-promptly"])
@seams.handler("tools/call")
async def task_runs_before_reply(clean: Handler, call: Call) -> Json:
    """With no worker thread, a task is returned only when its work is done."""
    result = await clean(call)
    if "task" in result:
        task = seams.device().firmware.tasks.by_id[result["task"]["taskId"]]
        while task.status == "working":
            await asyncio.sleep(0.01)
    return result


@fault("task-starts-as-input-required", breaks=["tasks.starts-working"])
@seams.result("tools/call")
def task_starts_as_input_required(result: Json, call: Call) -> None:
    """The status of a new task is taken from the wrong entry of a table."""
    if "task" in result:
        result["task"]["status"] = "input_required"


@fault("task-ids-count-up", breaks=["tasks.unguessable-ids"])
def task_ids_count_up(device: Device) -> None:
    """Task ids are a counter, padded to look long."""
    numbers = itertools.count(1)
    seams.wrap("firmware.tasks.new_id")(lambda clean: f"{next(numbers):032x}")(device)


@fault(
    "task-id-is-constant", breaks=["tasks.unique-ids"], also=["session.undisturbed", "session.kept-when-full"]
)
@seams.wrap("firmware.tasks.new_id")
def task_id_is_constant(clean: Any) -> str:
    """The random generator is seeded anew for each task."""
    return "6b8b4567327b23c6643c986966334873"


@fault("task-get-returns-newest", breaks=["tasks.get"])
@seams.handler("tasks/get")
async def task_get_returns_newest(clean: Handler, call: Call) -> Json:
    """tasks/get checks the id, then describes the newest task."""
    await clean(call)
    tasks = seams.device().firmware.tasks
    return tasks.describe(list(tasks.by_id.values())[-1])


@fault("task-works-again-after-result", breaks=["tasks.transitions"])
@seams.result("tasks/result")
def task_works_again_after_result(result: Json, call: Call) -> None:
    """Handing out a result clears the task's status, which then reads as working."""
    seams.device().firmware.tasks.find(call).status = "working"


@fault("task-times-are-seconds", breaks=["tasks.timestamps"])
@seams.wrap("firmware.tasks.describe")
def task_times_are_seconds(clean: Describe, task: Task) -> Json:
    """lastUpdatedAt is a count of seconds in a string."""
    return clean(task) | {"lastUpdatedAt": str(int(time.time()))}


@fault("task-creation-time-moves", breaks=["tasks.timestamps"])
@seams.wrap("firmware.tasks.describe")
def task_creation_time_moves(clean: Describe, task: Task) -> Json:
    """One buffer holds both timestamps, so createdAt follows each update."""
    state = clean(task)
    return state | {"createdAt": state["lastUpdatedAt"]}


@fault("task-with-is-error-completes", breaks=["tasks.failed-status"])
@seams.wrap("firmware.tasks.move")
def task_with_is_error_completes(clean: Move, task: Task, status: str, message: str | None = None) -> None:
    """A task is completed whenever its tool returned, also with isError."""
    clean(task, "completed" if status == "failed" else status, message)


@fault("task-errors-say-nothing", breaks=["tasks.failed-message", "tasks.error-messages"])
def task_errors_say_nothing(device: Device) -> None:
    """To save flash, failed tasks and the errors of task requests have no text."""
    seams.wrap("firmware.tasks.move")(lambda clean, task, status, message=None: clean(task, status))(device)
    seams.error("tasks/get", "tasks/result")(lambda error, call: setattr(error, "message", ""))(device)


@fault("task-never-says-input-required", breaks=["tasks.input-required"])
@seams.wrap("firmware.tasks.may_move")
def task_never_says_input_required(clean: Callable[..., bool], task: Task, status: str) -> bool:
    """A task stays working while it waits for the client."""
    return status != "input_required" and clean(task, status)


@fault("task-stays-input-required", breaks=["tasks.input-received"])
@seams.wrap("firmware.tasks.describe")
def task_stays_input_required(clean: Describe, task: Task) -> Json:
    """The flag that a task waits for the client is never cleared."""
    if vars(task).setdefault("asked", False) or task.status == "input_required":
        vars(task)["asked"] = True
        return clean(task) | {"status": "input_required"}
    return clean(task)


@fault("task-freed-with-result", breaks=["tasks.ttl"])
@seams.result("tasks/result")
def task_freed_with_result(result: Json, call: Call) -> None:
    """A task is deleted once its result has been fetched, whatever its ttl."""
    seams.device().firmware.tasks.expire(call.params["taskId"])


@fault("task-ttl-overstated", breaks=["tasks.ttl"])
def task_ttl_overstated(device: Device) -> None:
    """A ttl is counted in ticks of the wrong length, so a task is deleted after half of it."""
    seams.wrap("firmware.tasks.granted_ttl")(lambda clean, ttl: clean(ttl) // 2)(device)
    seams.wrap("firmware.tasks.describe")(lambda clean, task: clean(task) | {"ttl": task.ttl * 2})(device)


@fault("tasks-kept-forever", breaks=["tasks.ttl-limit", "tasks.expired-removed"])
def tasks_kept_forever(device: Device) -> None:
    """Any ttl is echoed, and none is enforced."""
    seams.wrap("firmware.tasks.granted_ttl")(lambda clean, ttl: ttl)(device)
    seams.wrap("firmware.tasks.expire")(lambda clean, task_id: None)(device)


@fault("task-cancelling-status", breaks=["tasks.cancel"], also=["schema.result"])
@seams.result("tasks/cancel")
def task_cancelling_status(result: Json, call: Call) -> None:
    """tasks/cancel answers before the worker has stopped, with a status of its own."""
    result["status"] = "cancelling"


@fault("cancelled-task-completes", breaks=["tasks.cancel-stays", "progress.task-stops"])
def cancelled_task_completes(device: Device) -> None:
    """The worker of a cancelled task runs on, and then stores its own status."""
    seams.wrap("firmware.tasks.stop")(lambda clean, task: None)(device)
    seams.wrap("firmware.tasks.may_move")(lambda clean, task, status: status != task.status)(device)


@fault("ended-task-cancel-succeeds", breaks=["tasks.cancel-ended"])
@seams.handler("tasks/cancel")
async def ended_task_cancel_succeeds(clean: Handler, call: Call) -> Json:
    """Cancelling a task that has ended returns the task."""
    tasks = seams.device().firmware.tasks
    task = tasks.find(call)
    return tasks.describe(task) if task.status in TERMINAL else await clean(call)

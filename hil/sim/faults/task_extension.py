"""Mistakes in the tasks extension of 2026-07-28."""

import itertools
from collections.abc import Awaitable, Callable

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError
from hil.sim.engine.session import Call, Session
from hil.sim.engine.task_extension import Job
from hil.sim.faults import fault

Move = Callable[[Job, str, Json], None]


@fault("extension-undeclared", breaks=["async.declared"])
def undeclared(device: Device) -> None:
    """Creates tasks, but leaves the extension out of its capabilities."""
    device.engine.stateless.extensions.clear()


@fault("tasks-for-any-client", breaks=["async.declared-clients-only", "async.needs-extension"])
@seams.wrap("firmware.tasks.extension.declared")
def for_any_client(clean: Callable[[Session], bool], session: Session) -> bool:
    """Takes it that every client has the extension."""
    return True


@fault(
    "read-returns-a-task",
    breaks=["async.tool-calls-only"],
    also=["async.declared-clients-only"],
    seen_by=["resources.read"],
)
@seams.stateless_result("resources/read")
def read_returns_a_task(result: Json, call: Call) -> None:
    """Answers resources/read with a task."""
    result |= {"resultType": "task", **seams.device().firmware.tasks.extension.describe(Job("read", None))}


@fault("task-stored-late", breaks=["async.durable"])
def stored_late(device: Device) -> None:
    """The first tasks/get for a task does not find it yet."""
    asked: set[object] = set()

    async def get(clean: Handler, call: Call) -> Json:
        if (task_id := call.params.get("taskId")) not in asked:
            asked.add(task_id)
            raise RpcError(INVALID_PARAMS, "There is no such task")
        return await clean(call)

    seams.stateless_handler("tasks/get")(get)(device)


@fault("task-from-counter-and-uptime", breaks=["async.unguessable-ids", "async.timestamps"])
def counter_and_uptime(device: Device) -> None:
    """Numbers its tasks, and dates them in milliseconds since the boot."""
    numbers = itertools.count(1)
    seams.wrap("firmware.tasks.extension.new_id")(lambda clean: f"task-{next(numbers)}")(device)
    seams.wrap("firmware.tasks.extension.describe")(lambda clean, job: clean(job) | {"createdAt": "5120 ms"})(
        device
    )


@fault("ended-task-can-be-cancelled", breaks=["async.stays-ended"])
@seams.wrap("firmware.tasks.extension.may_move")
def ended_can_be_cancelled(clean: Callable[[Job], bool], job: Job) -> bool:
    """tasks/cancel overwrites the status of a task that has ended."""
    return True


@fault("tool-error-fails-its-task", breaks=["async.result", "async.failed-message"])
@seams.wrap("firmware.tasks.extension.move")
def tool_error_fails(clean: Move, job: Job, status: str, details: Json) -> None:
    """A result with isError makes the task failed, as in 2025-11-25."""
    if details.get("result", {}).get("isError"):
        status, details = "failed", {"error": {"code": -32603, "message": "The tool failed"}}
    clean(job, status, details)


@fault("unknown-task-is-server-error", breaks=["async.unknown-task", "async.unknown-task-changes"])
@seams.error()
def unknown_task(error: RpcError, call: Call) -> None:
    """An unknown task id gets -32603."""
    if call.method.startswith("tasks/") and error.code == INVALID_PARAMS:
        error.code = -32603


@fault("cancel-returns-the-task", breaks=["async.acknowledged"])
@seams.stateless_result("tasks/cancel")
def cancel_returns_the_task(result: Json, call: Call) -> None:
    """Answers tasks/cancel with the task, as in 2025-11-25."""
    extension = seams.device().firmware.tasks.extension
    result |= extension.describe(extension.find(call))


@fault("task-update-dropped", breaks=["async.input-arrives"])
@seams.stateless_handler("tasks/update")
async def update_dropped(clean: Handler, call: Call) -> Json:
    """Acknowledges tasks/update, and passes nothing on."""
    call.params["inputResponses"] = {}
    return await clean(call)


@fault("task-input-shown-once", breaks=["async.input-kept"])
def input_shown_once(device: Device) -> None:
    """Takes each input request out of the task once tasks/get has shown it."""

    def forget(result: Json, call: Call) -> None:
        if "inputRequests" in result:
            device.firmware.tasks.extension.find(call).details = {"inputRequests": {}}

    seams.stateless_result("tasks/get")(forget)(device)


@fault("task-input-key-reused", breaks=["async.input-keys"])
def key_reused(device: Device) -> None:
    """Has the user confirm each answer, under the key of the question."""
    form = {"message": "Are you sure?", "requestedSchema": {"type": "object", "properties": {}}}

    async def ask(clean: Callable[..., Awaitable[Json]], job: Job, method: str, params: Json) -> Json:
        answer = await clean(job, method, params)
        await clean(job, "elicitation/create", form)
        return answer

    seams.wrap("firmware.tasks.extension.new_key")(lambda clean, job: "input")(device)
    seams.wrap("firmware.tasks.extension.ask")(ask)(device)


@fault("task-update-refuses-other-keys", breaks=["async.input-extra-ignored"])
@seams.stateless_handler("tasks/update")
async def refuses_other_keys(clean: Handler, call: Call) -> Json:
    """A response for a key that is not due gets an error."""
    job = seams.device().firmware.tasks.extension.by_id.get(call.params["taskId"])
    if job and call.params["inputResponses"].keys() - job.awaited.keys():
        raise RpcError(INVALID_PARAMS, "Unknown key")
    return await clean(call)


@fault("extension-tasks-shared", breaks=["async.bound-to-identity"], variant="jwt")
@seams.wrap("firmware.tasks.extension.visible")
def shared(clean: Callable[[Job, Session], bool], job: Job, session: Session) -> bool:
    """Any user with a valid token can see any task."""
    return True


@fault("task-notification-without-content", breaks=["async.notifications"])
@seams.outgoing
def notification_without_content(message: Json) -> None:
    """Keeps the notification of a task's end short by leaving its result empty."""
    if message.get("method") == "notifications/tasks" and "result" in message["params"]:
        message["params"]["result"]["content"] = []

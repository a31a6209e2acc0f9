"""Mistakes in asking the client for a task."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.session import Call, Session, relate
from hil.sim.faults import fault

Follow = Callable[[Call, Json], Awaitable[Json]]


@fault("client-task-not-offered", breaks=["tasks.client-capability"])
@seams.wrap("firmware.client_tasks.offered")
def client_task_not_offered(clean: Any, session: Session, method: str) -> bool:
    """Sampling is always asked for as a task."""
    return method == "sampling/createMessage"


@fault("client-task-polled-flat-out", breaks=["tasks.polls-client", "tasks.fetches-client-input"])
def client_task_polled_flat_out(device: Device) -> None:
    """A client's task is polled with no pause until it is completed."""
    seams.wrap("firmware.client_tasks.pause_ms")(lambda clean, task: 0)(device)
    seams.wrap("firmware.client_tasks.keeps_polling")(lambda clean, task: task["status"] != "completed")(
        device
    )


@fault("client-task-requests-garbled", breaks=["tasks.requests-unrelated", "tasks.client-cursors-opaque"])
@seams.outgoing
def client_task_requests_garbled(message: Json) -> None:
    """Requests about a client's tasks get related-task metadata, and their cursor is cut short."""
    if message.get("method", "").startswith("tasks/"):
        params = message["params"] = relate(message["params"], message["params"].get("taskId"))
        if "cursor" in params:
            params["cursor"] = params["cursor"][:7]


@fault("client-task-awaits-notification", breaks=["tasks.client-notifications-optional"])
def client_task_awaits_notification(device: Device) -> None:
    """A client's task is never polled: only a status notification wakes the tool."""
    notified = asyncio.Event()

    async def listen(call: Call) -> Json:
        notified.set()
        return {}

    async def follow(clean: Follow, call: Call, task: Json) -> Json:
        await notified.wait()
        return await clean(call, task | {"status": "completed"})

    device.engine.listeners["notifications/tasks/status"] = listen
    seams.wrap("firmware.client_tasks.follow")(follow)(device)


@fault(
    "client-task-cancelled-by-notification",
    breaks=["cancellation.not-for-tasks"],
    also=["tasks.polls-client"],
)
@seams.wrap("firmware.client_tasks.follow")
async def client_task_cancelled_by_notification(clean: Follow, call: Call, task: Json) -> Json:
    """A client's task that is not done at once is given up with notifications/cancelled."""
    seams.device().engine.notify(call, "notifications/cancelled", {"requestId": task["taskId"]})
    return {}

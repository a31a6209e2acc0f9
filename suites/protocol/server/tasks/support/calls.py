"""Creating tasks and asking about them."""

import time

from hil.client.reply import Reply, objects
from hil.client.session import ClientSession
from hil.errors import Blocked
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.arrivals import pause

TOOL_TASKS = ("tasks", "requests", "tools", "call")
RELATED_TASK = "io.modelcontextprotocol/related-task"
STATUS = "notifications/tasks/status"
RUNNING = ("working", "input_required")
ENDED = ("completed", "failed", "cancelled")
TTL_MS = 60_000  # ended tasks hold memory for this long
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.01, 1.0


def task_support(tool: Json) -> object:
    return dig(tool, "execution", "taskSupport") or "forbidden"


def created_id(reply: Reply) -> str | None:
    task_id = dig(reply.message, "result", "task", "taskId")
    return task_id if isinstance(task_id, str) else None


def status_of(reply: Reply) -> object:
    """None for an error."""
    return dig(reply.message, "result", "status")


def related_task(members: object) -> object:
    """The metadata in these params or this result that names a task."""
    return dig(members, "_meta", RELATED_TASK)


def get(mcp: ClientSession, task_id: str) -> Reply:
    return mcp.request("tasks/get", {"taskId": task_id})


def fetch(mcp: ClientSession, task_id: str) -> Reply:
    return mcp.request("tasks/result", {"taskId": task_id})


def cancel(mcp: ClientSession, task_id: str) -> Reply:
    return mcp.request("tasks/cancel", {"taskId": task_id})


def listed(mcp: ClientSession) -> list[object]:
    """The ids on all pages of tasks/list."""
    if (first := mcp.request("tasks/list")).is_error:
        raise Blocked(f"tasks/list got {first.summary}.", requirement="tasks.list-complete")
    return [task.get("taskId") for page in mcp.pages("tasks/list") for task in objects(page.get("tasks"))]


def poll(
    mcp: ClientSession, task_id: str, during: tuple[str, ...] = RUNNING, seconds: float | None = None
) -> list[Reply]:
    """Each answer to tasks/get, until the status is none of `during` or the time is up."""
    deadline = time.monotonic() + (mcp.transport.endpoint.timeout if seconds is None else seconds)
    states = [get(mcp, task_id)]
    while status_of(states[-1]) in during and (remaining := deadline - time.monotonic()) > 0:
        # Most tasks that we start are over at once, so the first looks come sooner than pollInterval.
        pause(mcp, min(SHORTEST_PAUSE_S * 3 ** min(len(states) - 1, 5), _interval(states[-1]), remaining))
        states.append(get(mcp, task_id))
    return states


def wind_up(mcp: ClientSession, task_id: str) -> None:
    """So that a task that is no longer needed is not in the way of the next."""
    if mcp.declares("tasks", "cancel"):
        cancel(mcp, task_id)
    poll(mcp, task_id, during=(*RUNNING, "cancelling"))


def _interval(state: Reply) -> float:
    milliseconds = state.result.get("pollInterval")
    if not isinstance(milliseconds, int):
        return LONGEST_PAUSE_S / 10
    return min(max(milliseconds, SHORTEST_PAUSE_S * 1000), LONGEST_PAUSE_S * 1000) / 1000

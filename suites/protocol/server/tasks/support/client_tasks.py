"""A client that runs the device's sampling and elicitation requests as tasks, and sees how it follows."""

import time
from dataclasses import dataclass, field

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.wire.jsonrpc import INVALID_PARAMS, Json, dig
from suites.protocol.server.support.slow_calls import questions
from suites.protocol.server.tasks.support.calls import RELATED_TASK, STATUS, TTL_MS, task_support
from suites.support.durations import ROUND_TRIPS_IN_A_MOMENT, briefest, moment, round_trip
from suites.support.full_client import full_client, takes_capabilities
from suites.support.tool_survey import effects

MAX_TOOLS = 3
SHORTEST_POLL_MS, LONGEST_POLL_MS = 100, 1000
CURSOR = "page 2/+= é"
AUGMENTABLE = ("sampling/createMessage", "elicitation/create")
CAPABILITIES: Json = {
    "roots": {},
    "sampling": {},
    "elicitation": {},
    "tasks": {
        "list": {},
        "cancel": {},
        "requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}},
    },
}
# What each tasks/get is told in turn. The last is repeated.
STATUSES = ("working", "input_required", "input_required", "input_required", "completed")


@dataclass
class ClientTask:
    """A task that the device asked the client for, and how the device followed it."""

    id: str
    request: Json
    outcome: Json
    poll_interval_ms: int
    polls: list[float] = field(default_factory=list)  # when
    status: str = "working"
    fetched_as: str | None = None  # its status when tasks/result came
    needed_notification: bool = False

    def state(self) -> Json:
        stamps = dict.fromkeys(("createdAt", "lastUpdatedAt"), "2025-01-01T12:00:00Z")
        return {
            "taskId": self.id,
            "status": self.status,
            "ttl": TTL_MS,
            "pollInterval": self.poll_interval_ms,
            **stamps,
        }

    @property
    def followed(self) -> bool:
        """Whether the server has seen it to an end."""
        return self.status in ("completed", "cancelled")


class TaskClient:
    """Answers the device's requests with tasks."""

    def __init__(self, mcp: ClientSession, plain: ClientSession, poll_interval_ms: int) -> None:
        """It gives the answers that `plain` would."""
        self.mcp = mcp
        self.tasks: list[ClientTask] = []
        self._poll_interval_ms = poll_interval_ms
        self._plain = dict(plain.handlers)
        mcp.handlers |= self._plain | dict.fromkeys(AUGMENTABLE, self._create)
        mcp.handlers |= dict.fromkeys(("tasks/get", "tasks/result", "tasks/cancel"), self._about_task)
        mcp.handlers["tasks/list"] = self._list

    def call(self, name: str, arguments: Json, linger: float) -> None:
        mcp, earlier = self.mcp, len(self.tasks)
        sent = mcp.start("tools/call", {"name": name, "arguments": arguments})
        mcp.wait(lambda: sent.replies)
        mcp.wait(lambda: len(self.tasks) > earlier, linger)  # the request may follow the response
        for task in self.tasks[earlier:]:
            if sent.replies:
                mcp.wait(lambda: task.followed)  # noqa: B023
            elif not task.polls and not task.followed:
                mcp.notify(STATUS, task.state() | {"status": "completed"})
                task.needed_notification = mcp.wait(lambda: task.fetched_as, mcp.quiet_period)  # noqa: B023
        sent.settled = True

    def _create(self, request: Json) -> Json | None:
        answer = self._plain[request["method"]](request)
        if dig(request, "params", "task") is None or answer is None:
            return answer
        task = ClientTask(f"mcp-hil-{len(self.tasks)}", request, answer["result"], self._poll_interval_ms)
        self.tasks.append(task)
        return {"result": {"task": task.state()}}

    def _about_task(self, request: Json) -> Json:
        task = next((task for task in self.tasks if task.id == dig(request, "params", "taskId")), None)
        if task is None or (task.followed and request["method"] == "tasks/cancel"):
            return {"error": {"code": INVALID_PARAMS, "message": "There is no such running task"}}
        if request["method"] == "tasks/result":
            task.fetched_as = task.fetched_as or task.status
            task.status = task.status if task.followed else "completed"
            return {"result": task.outcome | {"_meta": {RELATED_TASK: {"taskId": task.id}}}}
        if request["method"] == "tasks/cancel":
            task.status = "cancelled"
        elif not task.followed:
            task.status = STATUSES[len(task.polls)]
            task.polls.append(time.monotonic())
        return {"result": task.state()}

    def _list(self, request: Json) -> Json:
        if dig(request, "params", "cursor") is None:
            return {"result": {"tasks": [], "nextCursor": CURSOR}}
        return {"result": {"tasks": [task.state() for task in self.tasks]}}


def task_client(context: CheckContext) -> TaskClient:
    """After it has called the tools that may ask it for a task. Skips the test if none did."""
    client = context.once(_offer_tasks)
    if client is None or not client.tasks:
        raise SkipCheck("no allowed tool asks the client for a task: allow one that does")
    return client


def _offer_tasks(context: CheckContext) -> TaskClient | None:
    asking = [effect.tool for effect in effects(context) if questions(effect).intersection(AUGMENTABLE)]
    if not takes_capabilities(context):
        return None
    # Long enough that a server which never pauses is not held to it by the network.
    trips_ms = round(1000 * ROUND_TRIPS_IN_A_MOMENT * round_trip(context))
    interval_ms = min(max(trips_ms, SHORTEST_POLL_MS), LONGEST_POLL_MS)
    mcp = context.connect(CAPABILITIES)
    # Some tools are listed only to a client that offers tasks.
    usual = [tool["name"] for tool in mcp.tools()]
    extra = [tool for tool in mcp.listing_now("tools/list") if tool["name"] not in usual]
    extra.sort(key=lambda tool: "task" not in str(tool.get("description")).lower())
    tools = [t for t in (*asking, *extra) if mcp.may_call(t["name"]) and task_support(t) != "required"]
    client = None
    if tools:
        client = TaskClient(mcp, plain := full_client(context), interval_ms)
        context.release(plain)
        mcp.listen()
        for tool in tools[:MAX_TOOLS]:
            if not client.tasks and (arguments := briefest(context, tool)) is not None:
                client.call(tool["name"], arguments, moment(context))
    context.release(mcp)
    return client

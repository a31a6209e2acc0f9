"""Requests that the client runs as tasks, if it offers to."""

import asyncio

from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.requests import Requests
from hil.sim.engine.session import Call, Session
from hil.sim.engine.tools import ToolError

MAX_POLLS = 20
MAX_PAGES = 8
MAX_PAUSE_MS = 1000


class ClientTasks:
    """Asks the client to run a request as a task, and follows it."""

    def __init__(self, requests: Requests) -> None:
        self._requests = requests

    def offered(self, session: Session, method: str) -> bool:
        return _declares(session, "tasks", "requests", *method.split("/"))

    async def ask(self, call: Call, method: str, params: Json) -> Json:
        """The client's result, as from `Requests.ask`."""
        if call.task_id or not self.offered(call.session, method):
            return await self._requests.ask(call, method, params)
        if _declares(call.session, "tasks", "list") and await self._is_busy(call):
            raise ToolError("The client still works on an earlier task.")
        answer = await self._requests.ask(call, method, params | {"task": {}})
        return await self.follow(call, answer["task"]) if isinstance(answer.get("task"), dict) else answer

    async def follow(self, call: Call, task: Json) -> Json:
        named = {"taskId": task.get("taskId")}
        for _ in range(MAX_POLLS):
            if not self.keeps_polling(task):
                return await self._requests.ask(call, "tasks/result", named)
            await asyncio.sleep(self.pause_ms(task) / 1000)
            task = await self._requests.ask(call, "tasks/get", named)
        raise ToolError("The client's task did not end in time.")

    def keeps_polling(self, task: Json) -> bool:
        return task.get("status") == "working"

    def pause_ms(self, task: Json) -> int:
        interval = task.get("pollInterval")
        return min(interval, MAX_PAUSE_MS) if isinstance(interval, int) else MAX_PAUSE_MS

    async def _is_busy(self, call: Call) -> bool:
        params: Json = {}
        for _ in range(MAX_PAGES):
            page = await self._requests.ask(call, "tasks/list", params)
            if any(task.get("status") == "working" for task in page.get("tasks", [])):
                return True
            if "nextCursor" not in page:
                break
            params = {"cursor": page["nextCursor"]}
        return False


def _declares(session: Session, *path: str) -> bool:
    declared: object = session.client_capabilities
    for key in path:
        declared = declared.get(key) if isinstance(declared, dict) else None
    return isinstance(declared, dict)

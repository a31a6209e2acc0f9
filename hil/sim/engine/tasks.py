"""Tool calls that run as tasks. A task belongs to the session that made it."""

import asyncio
import dataclasses
import itertools
import secrets
from dataclasses import dataclass, field

from hil.sim.engine.core import Engine, as_rpc_error
from hil.sim.engine.jsonrpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Json,
    RpcError,
    is_integer,
    required,
    to_text,
)
from hil.sim.engine.pages import Pages
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import Call, Channel, Session, relate
from hil.sim.engine.task_extension import TERMINAL as TERMINAL
from hil.sim.engine.task_extension import TaskExtension, now
from hil.sim.engine.tools import Tool, Tools

DEFAULT_TTL_MS, MAX_TTL_MS, POLL_INTERVAL_MS = 60_000, 300_000, 50
MAX_RUNNING, MAX_KEPT = 16, 256
TASK_BYTES = 160
REQUEST_CANCELLED = -32800


@dataclass(eq=False)
class Task:
    """Also the channel for the task's messages. Its requests wait for a tasks/result to carry them."""

    id: str
    number: int
    session: Session
    ttl: int
    status: str = "working"
    status_message: str | None = None
    created_at: str = field(default_factory=now)
    updated_at: str | None = None
    outcome: Json | RpcError = field(default_factory=dict)
    size: int = TASK_BYTES
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    job: asyncio.Task[None] | None = None
    waiting: list[Channel] = field(default_factory=list)
    held_requests: list[Json] = field(default_factory=list)

    def send(self, message: Json) -> None:
        if self.waiting:
            self.waiting[-1].send(message)
        elif "id" in message or self.held_requests:
            self.held_requests.append(message)
        else:
            self.session.channel.send(message)

    def expect_delay(self) -> None:
        pass


class Tasks:
    """Serves the tasks methods of 2025-11-25."""

    def __init__(self, engine: Engine, tools: Tools, pages: Pages) -> None:
        self.by_id: dict[str, Task] = {}
        self.extension = TaskExtension(engine, tools)
        self._engine = engine
        self._tools = tools
        self._pages = pages
        self._numbers = itertools.count()
        methods = {
            "tasks/get": self._get,
            "tasks/result": self._result,
            "tasks/cancel": self._cancel,
            "tasks/list": self._list,
        }
        engine.capabilities["tasks"] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
        engine.handlers.update(methods)
        engine.handlers["tools/call"] = self._call
        engine.method_since |= dict.fromkeys(methods, NOV_2025)
        engine.on_close.append(self._release)

    def new_id(self) -> str:
        return secrets.token_hex(16)

    def granted_ttl(self, requested: int) -> int:
        return min(requested, MAX_TTL_MS)

    def visible(self, task: Task, session: Session) -> bool:
        return task.session is session

    def check_support(self, tool: Tool, as_task: bool) -> None:
        if tool.task_support == ("forbidden" if as_task else "required"):
            raise RpcError(METHOD_NOT_FOUND, f"Running {tool.name} as a task is {tool.task_support}")

    def describe(self, task: Task) -> Json:
        return {
            "taskId": task.id,
            "status": task.status,
            "createdAt": task.created_at,
            "lastUpdatedAt": task.updated_at or task.created_at,
            "ttl": task.ttl,
            "pollInterval": POLL_INTERVAL_MS,
        } | ({"statusMessage": task.status_message} if task.status_message else {})

    def may_move(self, task: Task, status: str) -> bool:
        return task.status not in TERMINAL and status != task.status

    def move(self, task: Task, status: str, message: str | None = None) -> None:
        if not self.may_move(task, status):
            return
        task.status, task.status_message, task.updated_at = status, message, now()
        if status in TERMINAL:
            task.ended.set()
        self._engine.note(f"Task {task.number} is {status}")
        self._engine.announce(task.session, "notifications/tasks/status", self.describe(task))

    def stop(self, task: Task) -> None:
        if task.job:
            task.job.cancel()

    def expire(self, task_id: str) -> None:
        if (task := self.by_id.pop(task_id, None)) and not task.ended.is_set():
            self.stop(task)
            task.outcome = RpcError(INVALID_PARAMS, "The task has expired")
            task.ended.set()

    def find(self, call: Call) -> Task:
        task = self.by_id.get(required(call.params, "taskId", str))
        if task is None or not self.visible(task, call.session):
            raise RpcError(INVALID_PARAMS, "There is no such task")
        return task

    def bytes_held(self) -> int:
        return sum(task.size for task in self.by_id.values()) + self.extension.bytes_held()

    async def _call(self, call: Call) -> Json:
        tool = self._tools.find(call)
        if call.session.stateless:
            return await self.extension.call(tool, call)
        as_task = call.revision >= NOV_2025 and "task" in call.params
        if call.revision >= NOV_2025:
            self.check_support(tool, as_task)
        if not as_task:
            return await self._tools.run(tool, call)
        task = self._create(call)
        task.job = self._engine.spawn(self._run(task, tool, call))
        return relate({"task": self.describe(task)}, task.id)

    def _create(self, call: Call) -> Task:
        ttl = required(call.params, "task", dict).get("ttl", DEFAULT_TTL_MS)
        if not is_integer(ttl) or ttl < 0:
            raise RpcError(INVALID_PARAMS, "Invalid params: ttl must be a count of milliseconds")
        own = [task for task in self.by_id.values() if task.session is call.session]
        if len(own) >= MAX_KEPT or sum(task.status not in TERMINAL for task in own) >= MAX_RUNNING:
            raise RpcError(INTERNAL_ERROR, "Too many tasks")
        task = Task(self.new_id(), next(self._numbers), call.session, self.granted_ttl(int(ttl)))
        self.by_id[task.id] = task
        asyncio.get_running_loop().call_later(task.ttl / 1000, self.expire, task.id)
        return task

    async def _run(self, task: Task, tool: Tool, call: Call) -> None:
        outcome: Json | RpcError
        try:
            outcome = await self._tools.run(tool, dataclasses.replace(call, channel=task, task_id=task.id))
            problem = "The tool reported an error" if outcome.get("isError") else None
            task.size += len(to_text(outcome))
        except Exception as error:
            outcome = as_rpc_error(error)
            problem = outcome.message
        if self.may_move(task, status := "failed" if problem else "completed"):
            task.outcome = outcome
            self.move(task, status, problem)

    async def _get(self, call: Call) -> Json:
        return self.describe(self.find(call))

    async def _result(self, call: Call) -> Json:
        task = self.find(call)
        if not task.ended.is_set():
            call.channel.expect_delay()
            task.waiting.append(call.channel)
            while task.held_requests:
                call.channel.send(task.held_requests.pop(0))
            try:
                await task.ended.wait()
            finally:
                task.waiting.remove(call.channel)
        if isinstance(outcome := task.outcome, RpcError):
            raise RpcError(outcome.code, outcome.message, outcome.data)
        return relate(outcome, task.id)

    async def _cancel(self, call: Call) -> Json:
        task = self.find(call)
        if task.status in TERMINAL:
            raise RpcError(INVALID_PARAMS, f"The task is already {task.status}")
        self.stop(task)
        task.outcome = RpcError(REQUEST_CANCELLED, "The task was cancelled")
        self.move(task, "cancelled", "The client cancelled it")
        return self.describe(task)

    async def _list(self, call: Call) -> Json:
        own = {t.number: self.describe(t) for t in self.by_id.values() if self.visible(t, call.session)}
        return self._pages.page(call, "tasks", own)

    def _release(self, session: Session) -> None:
        for task in [task for task in self.by_id.values() if task.session is session]:
            self.expire(task.id)

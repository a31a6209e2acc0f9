"""The tasks extension of 2026-07-28. A task belongs to the subject that made it, on any connection."""

import asyncio
import dataclasses
import itertools
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from hil.sim.engine.core import Engine, as_rpc_error
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError, required, to_text
from hil.sim.engine.listening import names
from hil.sim.engine.session import PREFIX, Call, Session
from hil.sim.engine.stateless import missing_capability
from hil.sim.engine.tools import Tool, Tools

EXTENSION = f"{PREFIX}tasks"
TERMINAL = {"completed", "failed", "cancelled"}
TTL_MS, POLL_INTERVAL_MS = 60_000, 50
MAX_KEPT = 256
TASK_BYTES = 160


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(eq=False)
class Job:
    """Also the channel of the tool that it runs. A task has no progress and no log."""

    id: str
    subject: str | None
    status: str = "working"
    details: Json = field(default_factory=dict)
    created_at: str = field(default_factory=now)
    updated_at: str | None = None
    work: asyncio.Task[None] | None = None
    awaited: dict[str, asyncio.Future[Json]] = field(default_factory=dict)
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def send(self, message: Json) -> None:
        pass

    def expect_delay(self) -> None:
        pass


class TaskExtension:
    """Serves the tasks extension."""

    def __init__(self, engine: Engine, tools: Tools) -> None:
        self.by_id: dict[str, Job] = {}
        self._engine = engine
        self._tools = tools
        engine.stateless.extensions[EXTENSION] = {}
        engine.stateless.handlers |= {
            "tasks/get": self._get,
            "tasks/update": self._update,
            "tasks/cancel": self._cancel,
        }
        engine.listening.granted_tasks = self._granted  # type: ignore[method-assign]

    def declared(self, session: Session) -> bool:
        extensions = session.client_capabilities.get("extensions")
        return isinstance(extensions, dict) and EXTENSION in extensions

    def require(self, session: Session) -> None:
        if not self.declared(session):
            raise missing_capability({"extensions": {EXTENSION: {}}})

    def new_id(self) -> str:
        return secrets.token_hex(16)

    def new_key(self, job: Job) -> str:
        return f"input-{next(job.numbers)}"

    def visible(self, job: Job, session: Session) -> bool:
        return job.subject == session.subject

    def find(self, call: Call) -> Job:
        self.require(call.session)
        job = self.by_id.get(required(call.params, "taskId", str))
        if job is None or not self.visible(job, call.session):
            raise RpcError(INVALID_PARAMS, "There is no such task")
        return job

    def describe(self, job: Job) -> Json:
        return {
            "taskId": job.id,
            "status": job.status,
            "createdAt": job.created_at,
            "lastUpdatedAt": job.updated_at or job.created_at,
            "ttlMs": TTL_MS,
            "pollIntervalMs": POLL_INTERVAL_MS,
        } | job.details

    def may_move(self, job: Job) -> bool:
        return job.status not in TERMINAL

    def move(self, job: Job, status: str, details: Json) -> None:
        if self.may_move(job):
            job.status, job.details, job.updated_at = status, details, now()
            for session in self._engine.sessions:
                if job.id in session.filter.get("taskIds", ()):
                    self._engine.announce(session, "notifications/tasks", self.describe(job))

    def bytes_held(self) -> int:
        return sum(TASK_BYTES + len(to_text(job.details)) for job in self.by_id.values())

    async def call(self, tool: Tool, call: Call) -> Json:
        if tool.task_support == "required":
            self.require(call.session)
        elif tool.task_support == "forbidden" or not self.declared(call.session):
            return await self._tools.run(tool, call)
        if len(self.by_id) >= MAX_KEPT:
            raise RpcError(INTERNAL_ERROR, "Too many tasks")
        job = Job(self.new_id(), call.session.subject)
        self.by_id[job.id] = job
        asyncio.get_running_loop().call_later(TTL_MS / 1000, self._expire, job)
        job.work = self._engine.spawn(self._run(job, tool, dataclasses.replace(call, channel=job)))
        return {"resultType": "task", **self.describe(job)}

    async def ask(self, job: Job, method: str, params: Json) -> Json:
        key = self.new_key(job)
        job.awaited[key] = asyncio.get_running_loop().create_future()
        self.move(job, "input_required", {"inputRequests": {key: {"method": method, "params": params}}})
        return await job.awaited[key]

    async def _run(self, job: Job, tool: Tool, call: Call) -> None:
        try:
            result = await self._tools.run(tool, call)
        except Exception as raised:
            error = as_rpc_error(raised)
            self.move(job, "failed", {"error": error.response()["error"], "statusMessage": error.message})
        else:
            self.move(job, "completed", {"result": {"resultType": "complete", **result}})

    async def _get(self, call: Call) -> Json:
        return self.describe(self.find(call))

    async def _update(self, call: Call) -> Json:
        job, responses = self.find(call), required(call.params, "inputResponses", dict)
        for key in responses.keys() & job.awaited.keys():
            response = required(responses, key, dict)
            if not (answer := job.awaited.pop(key)).done():
                answer.set_result(response)
                self.move(job, "working", {})
        return {}

    async def _cancel(self, call: Call) -> Json:
        job = self.find(call)
        if job.work:
            job.work.cancel()
        self.move(job, "cancelled", {})
        return {}

    def _granted(self, call: Call, wanted: Json) -> Json:
        if not (asked := names(wanted, "taskIds")):
            return {}
        self.require(call.session)
        known = [each for each in asked if each in self.by_id]
        return {"taskIds": [each for each in known if self.visible(self.by_id[each], call.session)]}

    def _expire(self, job: Job) -> None:
        self.by_id.pop(job.id, None)
        if job.work:
            job.work.cancel()

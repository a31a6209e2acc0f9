"""Each allowed tool that supports tasks, run as one and watched to its end; and a task that is cancelled.

It takes one event stream, and tells the other checks which tools are quick, slow or ask something.
"""

import time
from dataclasses import dataclass, field

from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.arrivals import Arrival, Arrivals, pause
from suites.protocol.server.support.slow_calls import QUESTIONS, questions
from suites.protocol.server.tasks.support import calls
from suites.protocol.server.tasks.support.calls import ENDED, RUNNING, STATUS, TOOL_TASKS, TTL_MS, status_of
from suites.support.durations import briefest, lasting, moment, takes_a_duration
from suites.support.full_client import full_client
from suites.support.tool_survey import effects

MAX_TOOLS = 8


@dataclass
class Run:
    """One request to run a tool as a task."""

    tool: Json
    arguments: Json
    token: str
    created: Reply
    started: float
    creation_seconds: float
    first_arrival: int
    valid: bool = True  # its arguments
    states: list[Reply] = field(default_factory=list)  # each answer to tasks/get, until it ended
    seconds: float = 0.0
    asked: list[Json] = field(default_factory=list)  # the requests that it sent
    result: Reply | None = None
    cancellation: Reply | None = None
    last_state: Reply | None = None  # when all runs were over
    age: float = 0.0  # by then, at most

    @property
    def name(self) -> str:
        return str(self.tool["name"])

    @property
    def id(self) -> str:
        return calls.created_id(self.created) or ""

    @property
    def status(self) -> object:
        return status_of(self.states[-1]) if self.states else None

    @property
    def outlived_ttl(self) -> bool:
        """Whether it may have been deleted while it was watched."""
        known = [state.result for state in self.states if not state.is_error]
        ttl = (known[-1] if known else self.created.result["task"]).get("ttl")
        return isinstance(ttl, int | float) and self.age * 1000 >= ttl

    @property
    def lasted(self) -> bool:
        """Whether it was seen at work for a while, with no need of the client."""
        at_work = bool(self.states) and status_of(self.states[0]) == "working"
        return at_work and not self.asked and self.status != "failed"


@dataclass
class Survey:
    """All the runs, and what the device sent meanwhile."""

    arrivals: Arrivals
    attempts: list[Run] = field(default_factory=list)
    cancelled: Run | None = None
    drained: int = 0  # the position of the first arrival that was sent after every task had ended

    @property
    def runs(self) -> list[Run]:
        """The attempts that became tasks and were left to run."""
        return [run for run in self.attempts if run.id and run is not self.cancelled]

    @property
    def tasks(self) -> list[Run]:
        return [run for run in self.attempts if run.id]

    @property
    def ended(self) -> list[Run]:
        return [run for run in self.runs if run.status in ENDED]

    @property
    def slow(self) -> list[Run]:
        """The slowest first, of those that end at all."""
        lasted = [run for run in self.runs if run.lasted]
        return sorted(lasted, key=lambda run: (run.status not in ENDED, -run.seconds))

    def announced(self, run: Run) -> list[Arrival]:
        """The status notifications of this run, though another may have got the same id."""
        later = self.successor(run)
        within = self.arrivals.of(STATUS, run.first_arrival, later.first_arrival if later else None)
        return [each for each in within if each.param("taskId") == run.id]

    def successor(self, run: Run) -> Run | None:
        """The next run with the same id, which tasks.unique-ids reports."""
        later = self.attempts[self.attempts.index(run) + 1 :]
        return next((each for each in later if each.id == run.id), None)


def attempts(context: CheckContext) -> list[Run]:
    return _surveyed(context).attempts


def survey(context: CheckContext) -> Survey:
    """Skips the test unless the device creates tasks."""
    found = _surveyed(context)
    if not found.runs:
        raise SkipCheck("no allowed tool became a task: allow one, or give it arguments in a profile")
    return found


def start(mcp: ClientSession, tool: Json, arguments: Json | None, ttl: int = TTL_MS) -> str:
    """The id of a new task, for a tool that has become one before."""
    reply = mcp.call_tool(tool["name"], arguments, task={"ttl": ttl})
    if (task_id := calls.created_id(reply)) is None:
        raise SkipCheck(f"the device took no further task: it answered with {reply.summary}")
    return task_id


def quickest(context: CheckContext) -> tuple[Json, Json | None]:
    """The tool and arguments of a task that soon ends by itself, and if possible changes nothing."""
    runs = [run for run in survey(context).ended if run.valid]
    if not runs:
        raise SkipCheck("no allowed task was seen to end: allow a quicker one, or raise --mcp-timeout")
    soon = 2 * min(run.seconds for run in runs)
    harmless = [run for run in runs if context.device.policy.only_reads(run.name) and run.seconds <= soon]
    run = min(runs, key=lambda r: (bool(r.asked), r.status != "completed", r not in harmless, r.seconds))
    return run.tool, briefest(context, run.tool)


def finish(mcp: ClientSession, task_id: str) -> Reply:
    """The task's state once it has ended."""
    state = calls.poll(mcp, task_id)[-1]
    if status_of(state) not in ENDED:
        raise CheckPrevented("a task was not seen to end: raise --mcp-timeout")
    return state


def ended_task(context: CheckContext, mcp: ClientSession, ttl: int = TTL_MS) -> str:
    task_id = start(mcp, *quickest(context), ttl)
    finish(mcp, task_id)
    return task_id


def _surveyed(context: CheckContext) -> Survey:
    context.require(*TOOL_TASKS)
    found = context.once(_try_tasks)
    if isinstance(found, SkipCheck):
        raise found
    return found


def _try_tasks(context: CheckContext) -> Survey | SkipCheck:
    mcp = full_client(context)
    try:
        tools = [tool for tool in mcp.allowed_tools() if calls.task_support(tool) in ("optional", "required")]
        if not tools:
            raise SkipCheck("no allowed tool supports tasks: allow one that does")
        tools.sort(key=lambda tool: not takes_a_duration(context, tool))
        return _Surveyor(context, mcp).survey(tools[:MAX_TOOLS])
    except SkipCheck as reason:
        return reason
    finally:
        context.release(mcp)


class _Surveyor:
    def __init__(self, context: CheckContext, mcp: ClientSession) -> None:
        self._context = context
        self._mcp = mcp
        self._moment = moment(context)
        self._questions = {effect.name: questions(effect) for effect in effects(context)}
        mcp.listen()
        self._found = Survey(Arrivals(mcp))

    def survey(self, tools: list[Json]) -> Survey:
        found = self._found
        for tool in tools:
            self._try_tool(tool)
        if not any(run.status == "failed" for run in found.runs):
            self._provoke_failure()
        remaining = self._cancel_one()
        found.drained = found.arrivals.drain(self._moment)
        pause(self._mcp, max(remaining - self._moment / 2, self._moment))
        for run in found.tasks:
            state = calls.get(self._mcp, run.id)
            is_its_own = dig(state.message, "result", "taskId") in (run.id, None) and not found.successor(run)
            run.last_state = state if is_its_own else None
            run.age = time.monotonic() - run.started
        return found

    def _try_tool(self, tool: Json) -> None:
        # A second, longer try, in case the first was over before a busy host or network let us look.
        for seconds in (self._moment, 3 * self._moment):
            if (arguments := lasting(self._context, tool, seconds)) is None:
                return
            run = self._follow(self._create(tool, arguments))
            if run.lasted or run.status != "completed" or not takes_a_duration(self._context, tool):
                return

    def _provoke_failure(self) -> None:
        for run in self._found.ended:
            if dig(run.tool, "inputSchema", "required") and not takes_a_duration(self._context, run.tool):
                self._follow(self._create(run.tool, {})).valid = False
                return

    def _create(self, tool: Json, arguments: Json) -> Run:
        token, position = f"mcp-hil-task-{len(self._found.attempts)}", len(self._found.arrivals)
        started = time.monotonic()
        reply = self._mcp.call_tool(
            tool["name"], arguments, task={"ttl": TTL_MS}, _meta={"progressToken": token}
        )
        run = Run(tool, arguments, token, reply, started, time.monotonic() - started, position)
        self._found.attempts.append(run)
        return run

    def _follow(self, run: Run) -> Run:
        mcp, known = self._mcp, self._questions.get(run.name, set())
        if not run.id:
            return run
        # tasks/result brings the task's requests. It may also hold up the whole device, so not without need.
        run.states = calls.poll(mcp, run.id, during=() if known else ("working",))
        can_answer = self._context.device.capacity.sockets != 1  # our answer takes a second connection
        if can_answer and (run.status == "input_required" or (known and run.status == "working")):
            waiting = mcp.start("tasks/result", {"taskId": run.id})
            mcp.wait(lambda: waiting.replies or waiting.delivery.finished)
            run.states += calls.poll(mcp, run.id, seconds=None if waiting.replies else 0)
        run.seconds = time.monotonic() - run.started
        if run.status in ENDED:
            run.result = calls.fetch(mcp, run.id)
        elif run.status in RUNNING and mcp.declares("tasks", "cancel"):
            run.cancellation = calls.cancel(mcp, run.id)
        # A server may ask for roots at any time, for no task.
        methods = known | (set(QUESTIONS) - {"roots/list"})
        arrived = self._found.arrivals[run.first_arrival :]
        run.asked = [each.message for each in arrived if str(each.message.get("method")) in methods]
        return run

    def _cancel_one(self) -> float:
        """Returns how long its work would have gone on."""
        if not (self._found.slow and self._mcp.declares("tasks", "cancel")):
            return 0
        model = self._found.slow[0]
        arguments = lasting(self._context, model.tool, 2 * self._moment) or model.arguments
        run = self._create(model.tool, arguments)
        if not run.id:
            return 0
        run.cancellation = calls.cancel(self._mcp, run.id)
        run.states = [calls.get(self._mcp, run.id)]
        self._found.cancelled = run
        return max(model.seconds if model.status in ENDED else 0, 2 * self._moment)

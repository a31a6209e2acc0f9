"""A tool call that runs as a task, for users' own tests."""

import time
from collections.abc import Callable

from hil.client.connection import Connection
from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.errors import Violation
from hil.wire.jsonrpc import Json, dig

_ENDED = ("completed", "failed", "cancelled")
_POLL_S = 0.1
_SHORTEST_POLL_S, _LONGEST_POLL_S = 0.01, 1.0


class Task:
    """A task of 2025-11-25."""

    def __init__(self, mcp: Connection, created: Reply) -> None:
        """Fails the test if the call did not become a task."""
        task_id = dig(created.result, "task", "taskId") or created.result.get("taskId")
        if not isinstance(task_id, str):
            raise Violation(Finding(f"The call got {created.summary}, and no task.", created))
        self.id = task_id
        self._mcp = mcp

    def __repr__(self) -> str:
        return "task"

    def get(self) -> Json:
        """The task as the device describes it now."""
        return self._request("tasks/get").result

    def wait(self, *statuses: str, timeout: float | None = None) -> str:
        """Polls until it has ended, has one of these statuses or the deadline passes. Returns its status."""
        deadline = time.monotonic() + (self._mcp.transport.endpoint.timeout if timeout is None else timeout)
        while (status := str((state := self.get()).get("status"))) not in (*statuses, *_ENDED):
            if (remaining := deadline - time.monotonic()) <= 0:
                break
            if status == "input_required":
                self._give_input(state, remaining)
            interval = state.get("pollInterval", state.get("pollIntervalMs"))
            seconds = interval / 1000 if isinstance(interval, int | float) else _POLL_S
            self._mcp.wait(lambda: False, min(max(seconds, _SHORTEST_POLL_S), _LONGEST_POLL_S, remaining))
        return status

    def result(self, timeout: float | None = None) -> Reply:
        """The reply of the tool, once the task has ended. Fails the test if it does not."""
        if self.wait(timeout=timeout) not in _ENDED:
            raise Violation("The task did not end before the deadline.")
        return self._outcome()

    def cancel(self) -> Reply:
        return self._request("tasks/cancel")

    def _request(self, method: str, timeout: float | None = None, **params: object) -> Reply:
        return self._mcp.request(method, {"taskId": self.id, **params}, timeout=timeout)

    def _give_input(self, state: Json, timeout: float) -> None:
        self._request("tasks/result", timeout)  # it brings the task's requests, which the handlers answer

    def _outcome(self) -> Reply:
        return self._request("tasks/result")


class ExtensionTask(Task):
    """A task of the extension that took their place in 2026-07-28."""

    def __init__(
        self, mcp: Connection, created: Reply, meta: Json, respond: Callable[[Json], Json | None]
    ) -> None:
        """`meta` declares the extension, and `respond` gives the responses to a result's input requests."""
        super().__init__(mcp, created)
        self._meta, self._respond = meta, respond
        self._answered: list[tuple[str, object]] = []  # a task may show a request after it was answered

    def _request(self, method: str, timeout: float | None = None, **params: object) -> Reply:
        return super()._request(method, timeout, _meta=self._meta, **params)

    def _give_input(self, state: Json, timeout: float) -> None:
        asked = state.get("inputRequests")
        new = (
            [each for each in asked.items() if each not in self._answered] if isinstance(asked, dict) else []
        )
        if responses := self._respond({"inputRequests": dict(new)}):
            self._answered += new
            self._request("tasks/update", inputResponses=responses)

    def _outcome(self) -> Reply:
        state = self._request("tasks/get")
        if "result" in state.result:
            answer = {"result": state.result["result"]}
        else:
            answer = {"error": state.result.get("error") or {"code": -32800, "message": "Cancelled"}}
        return Reply({"jsonrpc": "2.0", "id": state.id, **answer}, "tools/call", traffic=state.traffic)

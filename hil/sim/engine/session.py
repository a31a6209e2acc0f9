"""One client's session, and one request within it."""

import asyncio
import itertools
from dataclasses import dataclass, field
from typing import Any, Protocol

from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import JUL_2026, NOV_2025

PREFIX = "io.modelcontextprotocol/"
RELATED_TASK = f"{PREFIX}related-task"
LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


class Channel(Protocol):
    """A transport's way to the client."""

    def send(self, message: Json) -> None: ...

    def expect_delay(self) -> None:
        """The reply will take a while."""


@dataclass(eq=False)
class Session:
    """The state that the server keeps for one client."""

    channel: Channel
    """For messages that belong to no request."""
    revision: str = NOV_2025
    negotiated: bool = False
    ready: bool = False
    """The client has sent notifications/initialized."""
    client_capabilities: Json = field(default_factory=dict)
    log_level: str | None = "info"
    subscriptions: set[str] = field(default_factory=set)
    in_flight: dict[Any, asyncio.Task[Any]] = field(default_factory=dict)
    awaited: dict[Any, asyncio.Future[Json]] = field(default_factory=dict)
    request_numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))
    subject: str | None = None
    """This and the rest are for 2026-07-28, in which a session lasts for one request."""
    answers: dict[str, Json] = field(default_factory=dict)
    subscription_id: Any = None
    filter: Json = field(default_factory=dict)

    @property
    def stateless(self) -> bool:
        return self.revision >= JUL_2026


@dataclass
class Call:
    """A request or notification that is being handled."""

    session: Session
    channel: Channel
    method: str
    params: Json
    id: Any = None
    task_id: str | None = None
    """Set while the request runs as a task."""

    @property
    def revision(self) -> str:
        return self.session.revision


def relate(members: Json, task_id: str | None) -> Json:
    """Params or a result, marked as belonging to a task if there is one."""
    if task_id is None:
        return members
    return members | {"_meta": members.get("_meta", {}) | {RELATED_TASK: {"taskId": task_id}}}

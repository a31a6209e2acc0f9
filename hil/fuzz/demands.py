"""What a case takes of the device, and so which cases may be in flight together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hil.client.tool_policy import NO_SUCH_TOOL
from hil.fuzz.steps import ID, MAIN, Case, Step
from hil.fuzz.surface import Surface
from hil.wire import jsonrpc
from hil.wire.jsonrpc import dig

_HOLDS_A_SOCKET = ("post", "listen", "answer")
_MAX_SOCKETS = 4  # of one case
_MAY_CALL = re.compile(rb"tools(?!/list\")|\"arguments|\\u00[67]", re.IGNORECASE)
_NOT_A_CALL = re.compile(
    rb'\{"jsonrpc":"2.0","id":%d,"method":"(?!tools)[a-zA-Z/]+"(?!.*"method")' % ID, re.S
)
_OWN_ID = re.compile(rb'"id":%d[,}]' % ID)


@dataclass(frozen=True)
class Limits:
    """What cases may take between them. The sessions are besides the lasting one."""

    sockets: int = 1
    sessions: int = 0


@dataclass(frozen=True)
class Demand:
    """What one case takes while it runs."""

    sockets: int
    sessions: int
    calls: bool  # a tool
    writes: bool  # that tool may be one that is not read-only
    odd_id: bool  # two requests with one id would be our mistake
    requests: int
    by_step: bool = False  # each of its calls waits for its own turn, as none outlasts its step

    def fits(self, running: Sequence["Demand"], limits: Limits) -> bool:
        return (
            self.sockets + sum(each.sockets for each in running) <= limits.sockets
            and self.sessions + sum(each.sessions for each in running) <= limits.sessions
            and not any(map(self._excludes, running))
        )

    def _excludes(self, other: "Demand") -> bool:
        return (self.calls and other.calls and (self.writes or other.writes)) or (
            self.odd_id and other.odd_id
        )


def demand_of(case: Case, surface: Surface) -> Demand | None:
    """None for one that must be alone: it may end the lasting session, or stall a server with one task."""
    for step in case:
        if step.action in ("raw", "cut"):
            return None
        if step.client == MAIN and (step.action != "send" or b'"initialize"' in step.payload):
            return None
    calls = [step for step in case if _MAY_CALL.search(step.payload) and not _NOT_A_CALL.match(step.payload)]
    # Firmware may open a session for each handshake, and for a request whose session it cannot read.
    opened = sum(step.repeat for step in case if step.headers or b'"initialize"' in step.payload)
    by_step = len(case) > 1 and all(step.action == "send" and b'"task' not in step.payload for step in calls)
    calls = [] if by_step else calls
    return Demand(
        sockets=min(1 + sum(step.action in _HOLDS_A_SOCKET for step in case), _MAX_SOCKETS),
        sessions=max(len({step.client for step in case} - {MAIN}), opened),
        calls=bool(calls),
        writes=not all(_only_reads(step, surface) for step in calls),
        odd_id=any(b'"id"' in step.payload and not _OWN_ID.search(step.payload) for step in case),
        requests=sum(step.repeat for step in case),
        by_step=by_step,
    )


def demand_of_call(step: Step, surface: Surface) -> Demand | None:
    """For a step of a case that has its sockets and sessions already. None if it calls no tool."""
    demand = demand_of((step,), surface)
    return replace(demand, sockets=0, sessions=0, odd_id=False) if demand and demand.calls else None


def _only_reads(step: Step, surface: Surface) -> bool:
    name = dig(jsonrpc.decode(step.payload).value, "params", "name")
    if step.payload.lower().count(b'"name') != 1 or not isinstance(name, str):
        return False
    if (tool := surface.tool_named(name)) is None:
        return name.startswith(NO_SUCH_TOOL)
    return dig(tool.listing, "annotations", "readOnlyHint") is True

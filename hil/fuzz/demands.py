"""What a case takes of the device, and so which cases may be in flight together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from hil.client.tool_policy import NO_SUCH_TOOL, is_marked_read_only
from hil.fuzz.edges import inside
from hil.fuzz.steps import ID, MAIN, UNFRAMED, Case, Step
from hil.fuzz.surface import Surface, Tool
from hil.transports.streamable_http import SESSION_HEADER
from hil.wire import jsonrpc
from hil.wire.jsonrpc import dig

_HOLDS_A_SOCKET = ("post", "listen", "answer")
_MAX_SOCKETS = 4  # of one case
_MAY_CALL = re.compile(rb"tools(?!/list\")|\"arguments|\\u00[67]", re.IGNORECASE)
_NOT_A_CALL = re.compile(
    rb'\{"jsonrpc":"2.0","id":%d,"method":"(?!tools)[a-zA-Z/]+"(?!.*"method")' % ID, re.S
)
_MAY_HIDE_A_NAME = re.compile(rb"\\[u/]")
_OWN_ID = re.compile(rb'"id":%d[,}]' % ID)
_LEAVES_STATE = re.compile(rb'"task|subscribe"')


class Call(IntEnum):
    """What a step may do with a tool."""

    NONE = 0
    READ = 1
    WRITE = 2  # the tool may be one that is not read-only


@dataclass(frozen=True)
class Limits:
    """What cases may take between them. The sessions are besides the lasting one."""

    sockets: int = 1
    sessions: int = 0
    keeps_alive: bool = True
    shares_state: bool = False  # it gives out no session ids, so one client's handshake is every client's
    keeps_sessions: bool = False  # DELETE does not end them

    def lowered(self, *, opened_sessions: bool) -> "Limits":
        """After the device has turned away what it serves alone."""
        sessions = 0 if self.keeps_sessions else self.sessions // 2
        sockets = self.sockets if opened_sessions else self.sockets - 1
        return replace(self, sockets=sockets, sessions=sessions)


class Demand(NamedTuple):
    """What one case takes while it runs."""

    sockets: int
    sessions: int
    odd_id: bool  # two requests with one id would be our mistake
    call: Call  # the most that any of its steps does
    is_one_call: bool  # it is nothing more
    loses_connection: bool  # probably: the device keeps none, or will refuse what it cannot read

    def fits(self, running: Sequence["Demand"], limits: Limits) -> bool:
        sockets, sessions = self.sockets, self.sessions
        for other in running:
            if self.odd_id and other.odd_id:
                return False
            sockets, sessions = sockets + other.sockets, sessions + other.sessions
        return sockets <= limits.sockets and sessions <= limits.sessions


def demand_of(case: Case, surface: Surface, limits: Limits) -> Demand | None:
    """None for one that must be alone: it may end the lasting session, or stall a server with one task."""
    for step in case:
        if step.action in UNFRAMED:
            return None
        if step.client == MAIN and (step.action not in ("send", "listen") or b'"initialize"' in step.payload):
            return None
    most = max(call_of(step, surface) for step in case)
    opened = sum(step.repeat for step in case if _may_open_a_session(step))
    sessions = max(len({step.client for step in case} - {MAIN}), opened)
    if limits.shares_state and len(case) > 1 and any(_LEAVES_STATE.search(step.payload) for step in case):
        sessions = max(sessions, limits.sessions)
    is_one_call = bool(most) and len(case) == case[0].repeat == 1 and not sessions
    demand = Demand(
        sockets=min(1 + sum(step.action in _HOLDS_A_SOCKET for step in case), _MAX_SOCKETS),
        sessions=sessions,
        odd_id=any(_has_odd_id(step.payload) for step in case),
        call=most,
        is_one_call=is_one_call,
        loses_connection=is_one_call and not (limits.keeps_alive and _is_readable(case[0].payload)),
    )
    return demand if demand.fits([], limits) else None


def call_of(step: Step, surface: Surface) -> Call:
    if not _MAY_CALL.search(step.payload) or _NOT_A_CALL.match(step.payload):
        return Call.NONE
    name, text = dig(jsonrpc.decode(step.payload).value, "params", "name"), step.payload.lower()
    if text.count(b'"name') == 1 and isinstance(name, str):
        if tool := surface.tool_named(name):
            return _call_to(tool)
        return Call.NONE if name.startswith(NO_SUCH_TOOL) else Call.WRITE
    if _MAY_HIDE_A_NAME.search(text):
        return Call.WRITE
    # As for the screen, which has let no name through that is cut short: a parser needs one to call a tool.
    named = (tool for tool in surface.tools if b'"' + inside(tool.name).lower() in text)
    return max(map(_call_to, named), default=Call.NONE)


def _call_to(tool: Tool) -> Call:
    return Call.READ if is_marked_read_only(tool.listing) else Call.WRITE


def _has_odd_id(payload: bytes) -> bool:
    """That of a response is the device's own, and may come twice."""
    return b'"id"' in payload and not _OWN_ID.search(payload) and b'"method' in payload.lower()


def _is_readable(payload: bytes) -> bool:
    decoded = jsonrpc.decode(payload)
    return isinstance(decoded.value, dict) and not (decoded.json_problem or decoded.utf8_problem)


def _may_open_a_session(step: Step) -> bool:
    """Firmware may do so for each handshake, and for a request whose session it cannot read."""
    return b'"initialize"' in step.payload or any(name == SESSION_HEADER for name, _ in step.headers)

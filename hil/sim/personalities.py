"""Ways to be poor but legal, as small firmware is. No check may fail for any of them."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import NOV_2024
from hil.sim.engine.session import Call
from hil.sim.http.messages import Request, Response
from hil.sim.http.sessions import HttpSession
from hil.sim.http.streamable import SESSION_HEADER
from hil.sim.seams import Install, Respond

REPLY_SECONDS = 0.3
_TOOL_METHODS = ("initialize", "ping", "tools/list", "tools/call")
_NEED_MORE_THAN_TOOLS = (
    "hil.log",
    "hil.content",
    "hil.unlock",
    "hil.task_only",
    "self.resource.touch_status",
)


def one_socket(device: Device) -> None:
    """One connection at a time. The next waits in the backlog."""
    device.web.max_sockets = 1
    _without_get(device)


@seams.http_response
def closes_after_each_reply(response: Response, request: Request) -> None:
    """Each response says Connection: close."""
    response.headers["Connection"] = "close"


def no_sessions(device: Device) -> None:
    """No session id is given out, and all clients share one state, which each initialize sets anew."""
    sessions = device.sessions
    _without_get(device)
    device.http.methods.remove("DELETE")
    del device.engine.capabilities["tasks"]["list"]  # it would show one client the tasks of another

    def create(clean: Callable[[str | None], HttpSession], subject: str | None) -> HttpSession:
        for old in list(sessions.by_id.values())[:-8]:
            sessions.end(old)
        return clean(subject)

    def find(clean: Callable[..., HttpSession], session_id: str | None, subject: str | None) -> HttpSession:
        own = (each for each in reversed(sessions.by_id.values()) if each.subject == subject)
        return next(own, None) or sessions.create(subject)

    async def respond(clean: Respond, request: Request) -> Response:
        request.headers.popall(SESSION_HEADER, None)
        response = await clean(request)
        response.headers.popall(SESSION_HEADER, None)
        return response

    for install in (seams.wrap("sessions.create")(create), seams.wrap("sessions.find")(find)):
        install(device)
    seams.http(respond)(device)


@seams.wrap("sessions.create")
def four_sessions(clean: Callable[[str | None], HttpSession], subject: str | None) -> HttpSession:
    """Only the newest four sessions are kept."""
    sessions = seams.device().sessions
    for old in list(sessions.by_id.values())[:-3]:
        sessions.end(old)
    return clean(subject)


def small_requests(device: Device) -> None:
    """A body of more than 1 KB gets status 413."""
    device.web.max_body = 1024


def tools_only(device: Device) -> None:
    """It has tools, and no other capability."""
    engine, tools = device.engine, device.firmware.tools
    engine.capabilities, engine.stateless.extensions = {"tools": {}}, {}
    engine.handlers = {
        method: engine.handlers[method] for method in _TOOL_METHODS if method in engine.handlers
    }
    seams.handler("tools/call")(_without_tasks)(device)
    engine.stateless.handlers = {"server/discover": engine.stateless.handlers["server/discover"]}
    tools.by_name = {
        name: replace(tool, task_support="forbidden")
        for name, tool in tools.by_name.items()
        if name not in _NEED_MORE_THAN_TOOLS
    }


def oldest_revision(device: Device) -> None:
    """It speaks only 2024-11-05, which knows no version header."""
    device.engine.revisions = [NOV_2024]
    seams.wrap("http.version_allowed")(lambda clean, version: True)(device)


@seams.handler()
async def slow(clean: Handler, call: Call) -> Json:
    """Each reply takes 300 ms."""
    await asyncio.sleep(REPLY_SECONDS)
    return await clean(call)


PERSONALITIES: dict[str, Install] = {
    "one-socket": one_socket,
    "closes-after-each-reply": closes_after_each_reply,
    "no-sessions": no_sessions,
    "four-sessions": four_sessions,
    "small-requests": small_requests,
    "tools-only": tools_only,
    "oldest-revision": oldest_revision,
    "slow": slow,
}


async def _without_tasks(clean: Handler, call: Call) -> Json:
    call.params.pop("task", None)
    call.session.client_capabilities.pop("extensions", None)
    return await clean(call)


def _without_get(device: Device) -> None:
    if "GET" in device.http.methods:
        device.http.methods.remove("GET")

"""Mistakes in reporting progress."""

import asyncio
import dataclasses
from collections.abc import Callable

from hil.sim import seams
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import RELATED_TASK, Call
from hil.sim.faults import fault

Report = Callable[[Call, int, int], None]
PROGRESS = "notifications/progress"
TIMER_S = 0.3


@fault("progress-token-becomes-string", breaks=["progress.known-token"])
@seams.outgoing
def progress_token_becomes_string(message: Json) -> None:
    """Tokens are kept as text, so a number comes back as a string."""
    if message.get("method") == PROGRESS:
        message["params"]["progressToken"] = str(message["params"]["progressToken"])


@fault("progress-without-token", breaks=["progress.known-token"])
@seams.wrap("firmware.reporting.progress")
def progress_without_token(clean: Report, call: Call, done: int, total: int) -> None:
    """A request without a token gets progress under its id."""
    call.params.setdefault("_meta", {}).setdefault("progressToken", call.id)
    clean(call, done, total)


@fault("progress-stands-still", breaks=["progress.increases"])
@seams.wrap("firmware.reporting.progress")
def progress_stands_still(clean: Report, call: Call, done: int, total: int) -> None:
    """An integer division gives the same value twice."""
    clean(call, done // 2, total // 2)


@fault("progress-after-response", breaks=["progress.stops"], also=["progress.task-stops"], revision=NOV_2025)
@seams.wrap("firmware.reporting.progress")
def progress_after_response(clean: Report, call: Call, done: int, total: int) -> None:
    """The last step is reported by a timer, when the request has been answered."""
    if done < total:
        clean(call, done, total)
    else:
        call = dataclasses.replace(call, channel=call.session.channel)
        asyncio.get_running_loop().call_later(TIMER_S, clean, call, done, total)


@fault("progress-token-refused", breaks=["progress.token-accepted"])
@seams.handler("tools/call")
async def progress_token_refused(clean: Handler, call: Call) -> Json:
    """A tool call whose token is a number gets an error."""
    if not isinstance(call.params.get("_meta", {}).get("progressToken", ""), str):
        raise RpcError(INVALID_PARAMS, "progressToken must be a string")
    return await clean(call)


@fault("progress-token-is-constant", breaks=["progress.unique-tokens"])
@seams.outgoing
def progress_token_is_constant(message: Json) -> None:
    """All requests to the client have the same progress token."""
    if "method" in message and "id" in message:
        message.setdefault("params", {}).setdefault("_meta", {})["progressToken"] = "device"


@fault("progress-token-is-task-id", breaks=["progress.task-token"])
@seams.outgoing
def progress_token_is_task_id(message: Json) -> None:
    """A task reports progress under its own id."""
    if message.get("method") == PROGRESS and (task := message["params"].get("_meta", {}).get(RELATED_TASK)):
        message["params"]["progressToken"] = task["taskId"]

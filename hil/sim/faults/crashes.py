"""Crashes and hangs, in each shape that the console can show."""

from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.session import Call, Session
from hil.sim.faults import Install, fault

NO_CRASH = ["robustness.no-crash"]
EMPTY_ID_CHECK = ["jsonrpc.response-id"]


def _on_ping_with_empty_id(misbehave: Callable[[], None]) -> Install:
    async def ping(clean: Handler, call: Call) -> Json:
        if call.id == "":
            misbehave()
        return await clean(call)

    ping.__doc__ = misbehave.__doc__
    return seams.handler("ping", "server/discover")(ping)


@fault("boot-loop", breaks=NO_CRASH, seen_by=["ping.empty-result"])
@seams.wrap("app_main")
async def boot_loop(clean: Any) -> None:
    """Panics during each boot."""
    seams.panic()


@fault("panic-on-first-ping-with-empty-id", breaks=NO_CRASH, seen_by=EMPTY_ID_CHECK)
@_on_ping_with_empty_id
def panic() -> None:
    """A ping whose id is "" causes a CPU exception and a reboot."""
    seams.panic()


@fault("hang-on-ping-with-empty-id", breaks=["robustness.no-hang"], seen_by=EMPTY_ID_CHECK)
@_on_ping_with_empty_id
def hang() -> None:
    """After a ping whose id is "", nothing is answered until reset."""
    seams.hang()


@fault("hang-on-result-that-is-no-object", breaks=["robustness.no-hang"], seen_by=["robustness.odd-input"])
@seams.incoming
def hang_on_odd_result(message: Json, session: Session) -> None:
    """After a response whose result is no object, nothing is answered until reset."""
    if not isinstance(message.get("result", {}), dict):
        seams.hang()


@fault("abort-on-ping-with-empty-id", breaks=NO_CRASH, seen_by=EMPTY_ID_CHECK)
@_on_ping_with_empty_id
def abort() -> None:
    """A ping whose id is "" calls abort(), which prints no Guru Meditation line."""
    seams.abort()


@fault("silent-reset-on-ping-with-empty-id", breaks=NO_CRASH, seen_by=EMPTY_ID_CHECK)
@_on_ping_with_empty_id
def silent_reset() -> None:
    """A ping whose id is "" reboots the device, and only the boot log shows it."""
    seams.reboot()


@fault("task-watchdog-on-ping-with-empty-id", breaks=NO_CRASH, seen_by=EMPTY_ID_CHECK)
@_on_ping_with_empty_id
def task_watchdog() -> None:
    """A ping whose id is "" triggers the task watchdog, and the firmware carries on."""
    device = seams.device()
    for line in (
        "Task watchdog got triggered. The following tasks/users did not reset the watchdog in time:",
        " - IDLE0 (CPU 0)",
        "Tasks currently running:",
        "CPU 0: httpd",
    ):
        device.log("task_wdt", line, level="E")
    device.board.console.print(*device.board.chip.backtrace())


@fault("stack-overflow-on-deep-nesting", breaks=NO_CRASH, seen_by=["robustness.extreme-input"])
@seams.parsing
def stack_overflow(clean: seams.Parse, data: bytes) -> Any:
    """The parser recurses with no limit, and 100 nested arrays overflow its stack."""
    if b"[" * 100 in data:
        seams.panic()
    return clean(data)

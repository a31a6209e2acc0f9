"""State that clients should not share, and tables that drop entries when they are full."""

import asyncio
from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import Call
from hil.sim.faults import fault
from hil.sim.http.sessions import HttpSession
from hil.sim.http.streams import Stream

UNDISTURBED = ["session.undisturbed"]


@fault("second-initialize-clears-everyone", breaks=UNDISTURBED)
@seams.handler("initialize")
async def second_initialize_clears_everyone(clean: Handler, call: Call) -> Json:
    """A repeated initialize drops the tasks and subscriptions of every session."""
    if call.session.negotiated:
        seams.device().firmware.tasks.by_id.clear()
        for session in seams.device().engine.sessions:
            session.subscriptions.clear()
    return await clean(call)


@fault("second-initialize-ends-other-sessions", breaks=UNDISTURBED)
@seams.handler("initialize")
async def second_initialize_ends_other_sessions(clean: Handler, call: Call) -> Json:
    """A repeated initialize ends every session but its own."""
    sessions = seams.device().sessions
    for other in list(sessions.by_id.values()) if call.session.negotiated else ():
        if other.session is not call.session:
            sessions.end(other)
    return await clean(call)


@fault("one-log-level-for-all", breaks=UNDISTURBED)
@seams.handler("logging/setLevel")
async def one_log_level_for_all(clean: Handler, call: Call) -> Json:
    """One client's log level becomes that of every session."""
    result = await clean(call)
    for session in seams.device().engine.sessions:
        session.log_level = call.session.log_level
    return result


@fault("ended-stream-writes-to-newest-socket", breaks=["http.no-stray-bytes"], also=["http.well-formed"])
@seams.wrap("sessions.end")
def ended_stream_writes_to_newest_socket(clean: Callable[[HttpSession], None], ended: HttpSession) -> None:
    """After DELETE, a stream's heartbeat goes to a connection that was opened since and is still silent."""
    web = seams.device().web

    async def beat() -> None:
        earlier = set(web.connections)
        for _ in range(10):
            opened = web.connections - earlier  # one that is only just open may be about to get a request
            await asyncio.sleep(0.05)
            silent = [each.transport for each in opened if each.transport and not each._request_count]
            if len(silent) > 1:
                silent[0].write(b"8\r\n: ping\n\n\r\n")
                return

    if any(stream.standalone and stream.connected for stream in ended.streams):
        seams.device().engine.spawn(beat())
    clean(ended)


@fault("oldest-task-evicted", breaks=["tasks.kept-when-full"])
@seams.wrap("firmware.tasks.new_id")
def oldest_task_evicted(clean: Callable[[], str]) -> str:
    """With 40 tasks, a new one takes the place of the oldest."""
    tasks = seams.device().firmware.tasks
    for task_id in list(tasks.by_id)[:-39]:
        tasks.expire(task_id)
    return clean()


@fault("ninth-subscription-ignored", breaks=["resources.kept-when-full"])
@seams.handler("resources/subscribe")
async def ninth_subscription_ignored(clean: Handler, call: Call) -> Json:
    """A session with eight subscriptions is told that it has one more."""
    return {} if len(call.session.subscriptions) >= 8 else await clean(call)


@fault("session-state-recycled", breaks=["session.kept-when-full"])
@seams.wrap("sessions.create")
def session_state_recycled(clean: Callable[[str | None], HttpSession], subject: str | None) -> HttpSession:
    """Only the newest 20 sessions keep their subscriptions, but the older ones are still served."""
    for old in list(seams.device().sessions.by_id.values())[:-19]:
        old.session.subscriptions.clear()
    return clean(subject)


@fault("fourth-stream-never-written", breaks=["stream.kept-when-full"])
def fourth_stream_never_written(device: Device) -> None:
    """Every GET stream is accepted, but only three get messages."""

    def streams_for(clean: Callable[[HttpSession], list[Stream]], owner: HttpSession) -> list[Stream]:
        listening = [each for each in device.sessions.by_id.values() if any(s.connected for s in clean(each))]
        return [] if owner in listening[3:] else clean(owner)

    seams.wrap("sessions.streams_for")(streams_for)(device)


@fault("replay-skips-forgotten-events", breaks=["stream.replay-complete"], revision=NOV_2025)
@seams.wrap("sessions.can_replay")
def replay_skips_forgotten_events(clean: Any, stream: Stream, position: int) -> bool:
    """A stream is resumed with the events that are left, though earlier ones are gone."""
    return position <= stream.last_position

"""Sessions with poor ids, with wrong statuses, and with state that leaks between them."""

import itertools
import random
from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.session import Session
from hil.sim.faults import fault
from hil.sim.http.messages import Refusal, Request, Response
from hil.sim.http.sessions import HttpSession
from hil.sim.http.streamable import SESSION_HEADER
from hil.sim.http.web import Connection
from hil.sim.seams import Respond

Find = Callable[[str | None, str | None], HttpSession]


@fault("session-id-counts-up", breaks=["session.id-characters", "session.id-unguessable"])
def id_counts_up(device: Device) -> None:
    """Session ids are "session 1", "session 2" and so on."""
    numbers = itertools.count(1)
    seams.wrap("sessions.new_id")(lambda clean: f"session {next(numbers)}")(device)


@fault("session-id-from-unseeded-rand", breaks=["session.id-unique"])
def id_from_unseeded_rand(device: Device) -> None:
    """Each boot gives out the same run of session ids."""
    generator = random.Random(1)
    seams.wrap("sessions.new_id")(lambda clean: generator.randbytes(16).hex())(device)


@fault("session-only-one", breaks=["session.id-unique", "session.isolated"])
@seams.wrap("sessions.new_id")
def only_one_session(clean: Any) -> str:
    """Every session has the same id, and replaces the one before."""
    return "3c71bf4a9d20"


@fault("session-id-optional", breaks=["session.missing-id"])
@seams.wrap("sessions.find")
def id_optional(clean: Find, session_id: str | None, subject: str | None) -> HttpSession:
    """A request with no session id runs in the newest session."""
    return clean(session_id or next(reversed(seams.device().sessions.by_id), None), subject)


@fault("session-400-when-unknown", breaks=["session.ended-404", "session.unknown-404"])
@seams.http_response
def bad_request_when_unknown(response: Response, request: Request) -> None:
    """An unknown or ended session gets 400."""
    if response.status == 404 and SESSION_HEADER in request.headers:
        response.status = 400


@fault(
    "session-never-ends",
    breaks=["session.ended-404", "session.expiry"],
    also=["session.table-recovers"],
    variant="short_ttl",
)
@seams.wrap("sessions.end")
def never_ends(clean: Any, ended: HttpSession) -> None:
    """A session outlives both DELETE and its time to live."""


@fault("session-delete-gets-501", breaks=["session.delete"])
@seams.http
async def delete_not_implemented(clean: Respond, request: Request) -> Response:
    """DELETE gets 501."""
    if request.method == "DELETE":
        raise Refusal(501, "Not implemented")
    return await clean(request)


@fault(
    "session-ends-with-its-socket",
    breaks=["session.outlives-connection"],
    also=["stream.disconnect-not-cancel"],
)
@seams.wrap("web.release")
def ends_with_its_socket(clean: Callable[[Connection], None], connection: Connection) -> None:
    """Sessions end when the last connection closes."""
    clean(connection)
    device = seams.device()
    if not device.web.connections:
        for session in list(device.sessions.by_id.values()):
            device.sessions.end(session)


@fault("session-notifications-reach-all", breaks=["session.isolated"], also=["resources.own-subscriptions"])
@seams.wrap("engine.announce")
def notifications_reach_all(clean: Any, session: Session, method: str, params: Json | None = None) -> None:
    """A notification for one session is sent to every session."""
    for each in seams.device().engine.sessions:
        clean(each, method, params)


@fault("session-table-stays-full", breaks=["session.table-recovers"])
@seams.wrap("sessions.end")
def table_stays_full(clean: Callable[[HttpSession], None], ended: HttpSession) -> None:
    """An ended session keeps its place in the table."""
    clean(ended)
    seams.device().sessions.limit -= 1

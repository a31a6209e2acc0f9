"""Signs on the network that a device has restarted, for when no console tells of it.

Each is tried out before it is believed. All their traffic is off the record.
"""

import contextlib
import socket
import time
from typing import Protocol
from urllib.parse import urlsplit

from hil.client.session import ClientSession
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.errors import SkipCheck, Violation
from hil.transports import TRANSPORTS
from hil.transports.base import Endpoint
from hil.transports.first_requests import UNKNOWN_SESSION, UNKNOWN_SESSION_PAYLOAD
from hil.transports.streamable_http import StreamableHttp
from hil.wire.revisions import HANDSHAKE_REVISIONS

Answer = tuple[int | None, bool]  # the HTTP status, and whether a JSON-RPC result came

BUSY = (429, 500, 503)
_SESSIONS_BESIDE = (6, 3, 1)  # no check holds more than the first, unless it means to fill the table
_CONNECTIONS_BESIDE = (2,)
_RENEW_AFTER_SESSIONS, _RENEW_AFTER_S = 16, 10.0
_MAX_TRIAL_SESSIONS, _MAX_TRIAL_S = 40, 30.0


class RestartSign(Protocol):
    """One kind of evidence. A link that the device dials would be another: a new dial is a restart."""

    finding: str

    def arm(self) -> None:
        """Called while the device is well, before it is sent anything."""

    def restarted(self) -> bool | None:
        """Since `arm`. None if this sign cannot tell."""

    def disarm(self, *, restarted: bool = False) -> None:
        """Called after a restart, and at the end."""


class Greeter:
    """Opens sessions on one endpoint."""

    def __init__(self, transport: str, endpoint: Endpoint, policy: ToolPolicy) -> None:
        self.transport, self.endpoint, self._policy = transport, endpoint, policy
        self._revisions = list(reversed(HANDSHAKE_REVISIONS))

    def open(self, *, inherit: bool = False) -> ClientSession | None:
        """None if the device does not take a new client. With `inherit`, a spare connection will do."""
        for revision in self._revisions:
            mcp = ClientSession(TRANSPORTS[self.transport], self.endpoint, Transcript(), self._policy)
            if inherit and isinstance(mcp.transport, StreamableHttp):
                mcp.transport.client.inherit_connection()
            try:
                refused = mcp.initialize(revision).is_error
            except (Violation, SkipCheck):
                mcp.close()
                return None
            if not refused:
                self._revisions, mcp.idle_method = [revision], self.endpoint.idle_method
                return mcp
            mcp.close()
        return None


class SessionWitness:
    """A session that is left alone. A restart loses it, but so may newer sessions, or its age."""

    finding = "The device lost a session that was left alone, as in a reboot."

    def __init__(self, greeter: Greeter) -> None:
        self._greeter, self._observed = greeter, greeter.endpoint.observed
        self._mcp: ClientSession | None = None
        self._usual: Answer | None = None
        self._placed_at, self._sessions_then = 0.0, 0
        self._outlasts_sessions, self._outlasts_s = 0, 0.0  # as far as trials have shown
        self._is_limited = False  # a trial has lost it
        self._tried_with: str | None = None  # the idle method

    @property
    def is_placed(self) -> bool:
        return self._mcp is not None

    def arm(self) -> None:
        idle_method = self._greeter.endpoint.idle_method
        if not self._outlasts_sessions and self._tried_with != idle_method:
            self._tried_with = idle_method
            self._try_out()
        sessions, seconds = self._outlived()
        is_old = sessions >= (1 if self._is_limited else _RENEW_AFTER_SESSIONS) or seconds > _RENEW_AFTER_S
        if self._outlasts_sessions and (is_old or not self.is_placed):
            self._place()

    def is_kept(self) -> bool:
        """After any new connection it makes one too, to show that the device still takes them."""
        inherit = not self._observed.doubts_new_connections
        is_kept = self._mcp is not None and idle_answer(self._mcp, inherit=inherit) == self._usual
        self._observed.connections_when_shown = self._observed.connections
        return is_kept

    def restarted(self) -> bool | None:
        if self._mcp is None:
            return None
        if (answer := idle_answer(self._mcp)) == self._usual:
            return False
        sessions, seconds = self._outlived()
        self.disarm(restarted=answer is not None and answer[0] == 404)
        if answer is None or answer[0] in BUSY:
            return None
        if answer[0] != 404 and not self._takes_a_client():  # it is not this session that it refuses
            return None
        if sessions <= self._outlasts_sessions and seconds <= self._outlasts_s:
            return True
        if sessions > _MAX_TRIAL_SESSIONS or seconds > _MAX_TRIAL_S:
            return None
        if self._is_limited and sessions > self._outlasts_sessions:
            return None
        # The control: as many sessions and as much time, with nothing odd.
        return self._outlasts(sessions, seconds if seconds > self._outlasts_s else 0) or None

    def disarm(self, *, restarted: bool = False) -> None:
        if self._mcp is not None:
            if restarted and isinstance(self._mcp.transport, StreamableHttp):
                self._mcp.transport.forget_sessions()
            self._mcp.close()
            self._mcp = None

    def _takes_a_client(self) -> bool:
        if mcp := self._greeter.open():
            mcp.close()
        return mcp is not None

    def _outlived(self) -> tuple[int, float]:
        return self._observed.sessions - self._sessions_then, time.monotonic() - self._placed_at

    def _place(self) -> None:
        self.disarm()
        self._placed_at, self._mcp = time.monotonic(), self._greeter.open(inherit=True)
        self._sessions_then = self._observed.sessions
        if self._mcp and self._tried_with:  # a method that is chosen later may be one that does harm
            self._mcp.idle_method = self._tried_with
        self._usual = idle_answer(self._mcp) if self._mcp else None
        if self._usual is None or self._usual[0] in BUSY:
            self.disarm()

    def _try_out(self) -> None:
        self._place()
        if self._mcp is None:
            return
        over_http = isinstance(self._mcp.transport, StreamableHttp)
        if not over_http or answer_in_unknown_session(self._mcp) not in (self._usual, None):
            for count in _SESSIONS_BESIDE if over_http else _CONNECTIONS_BESIDE:
                if self._outlasts(count, 0, needs_room=True) is not False:
                    break
        self.disarm()

    def _outlasts(self, count: int, seconds: float, *, needs_room: bool = False) -> bool | None:
        """With `needs_room`, None if the device has so few sessions that checks would miss this one."""
        self._place()
        if self._mcp is None:
            return None
        own_id = getattr(self._mcp.transport, "session_id", self)
        with contextlib.ExitStack() as others:
            for _ in range(count):
                if (other := self._greeter.open()) is not None:
                    others.callback(other.close)
                if other is None or getattr(other.transport, "session_id", None) == own_id:
                    if needs_room:
                        return None
                    break
            time.sleep(seconds)
            if not self.is_kept():
                self._is_limited = True
                return False
        self._outlasts_sessions = max(self._outlasts_sessions, count)
        self._outlasts_s = max(self._outlasts_s, self._outlived()[1])
        return True


def closes_port_when_busy(endpoint: Endpoint, connections: int) -> bool:
    """Some network stacks do, and then a refused connection is no sign of a restart."""
    url = urlsplit(endpoint.url)
    address = (url.hostname, url.port or (443 if url.scheme in ("https", "wss") else 80))
    with contextlib.ExitStack() as stack:
        try:
            for _ in range(connections):
                stack.enter_context(socket.create_connection(address, min(endpoint.timeout, 1)))
                time.sleep(0.02)
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
    return False


def idle_answer(mcp: ClientSession, *, inherit: bool = False) -> Answer | None:
    """To a harmless request. None if there was none at all."""
    if mcp.transport.spent:
        return None, False
    if inherit and isinstance(mcp.transport, StreamableHttp):
        mcp.transport.client.inherit_connection()
    try:
        sent = mcp.start(mcp.idle_method)
    except (Violation, SkipCheck):
        return None
    with contextlib.suppress(Violation, SkipCheck):
        mcp.reply_to(sent, grace=False)
    if not isinstance(mcp.transport, StreamableHttp):
        return None, bool(sent.replies)
    mcp.transport.client.leave_connection()
    mcp.transport.client.close()  # it would hold one of the device's few sockets
    return None if sent.delivery.status is None else (sent.delivery.status, bool(sent.replies))


def answer_in_unknown_session(mcp: ClientSession) -> Answer | None:
    """As `idle_answer`, with another id than that of its session. None if it has none."""
    transport, sent_before = mcp.transport, len(mcp.history)
    assert isinstance(transport, StreamableHttp)
    if not (own := transport.session_id):
        return None
    transport.session_id = own[:-1] + ("y" if own.endswith("z") else "z")
    answer = idle_answer(mcp)
    transport.session_id = own
    for sent in mcp.history[sent_before:]:
        transport.endpoint.observed.first_requests.add(
            UNKNOWN_SESSION, UNKNOWN_SESSION_PAYLOAD, sent.delivery
        )
    return answer

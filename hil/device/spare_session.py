"""A session that one check leaves as good as new saves the next a handshake and a DELETE."""

import contextlib
import re
import time

from hil.client.session import ClientSession
from hil.errors import SkipCheck, Violation
from hil.transports.streamable_http import DELETE_WAIT_S, StreamableHttp

# A device may end a session at any time. These are no more than single checks ask of one.
_MAX_AGE_S, _MAX_PAYLOADS = 4.0, 100
# Found in the bytes, as a device may make sense of what we cannot parse.
_CHANGES_THE_SESSION = re.compile(
    rb'initialize|subscribe|setLevel|"task"|notifications/(cancelled|roots)', re.I
)


class SpareSession:
    """One session over Streamable HTTP, with what tells whether the next check may have it."""

    def __init__(self, mcp: ClientSession, restarts: int) -> None:
        """Make it right after the handshake."""
        self.mcp = mcp  # whoever holds it now
        self._handshake = mcp.history
        self._greeted_at, self._restarts = time.monotonic(), restarts
        self._sessions = mcp.transport.endpoint.observed.sessions  # that we had opened by then
        self._payloads = 0
        self._is_changed = False
        self._only_for: str | None = None

    def note(self, payload: bytes, area: str) -> None:
        """Call it with all that a check of this area of requirements sends."""
        self._payloads += 1
        self._is_changed |= _CHANGES_THE_SESSION.search(payload) is not None
        if b"call" in payload:  # what a tool leaves for a later stream would confuse checks of other things
            self._only_for = area

    def is_as_good_as_new(self) -> bool:
        transport = self.mcp.transport
        assert isinstance(transport, StreamableHttp)
        is_used_up = self._payloads > _MAX_PAYLOADS or time.monotonic() - self._greeted_at > _MAX_AGE_S
        return not (self._is_changed or is_used_up or self.mcp.calls) and transport.is_at_rest()

    def suits(self, other: ClientSession, capabilities: object, area: str, restarts: int) -> bool:
        """Whether it can stand for the handshake of `other`."""
        mcp, endpoint = self.mcp, other.transport.endpoint
        room = 0 if endpoint.capacity.sessions else 1  # newer sessions may push it out
        return (
            mcp.transport.endpoint is endpoint
            and (mcp.revision, mcp.client_capabilities) == (other.revision, capabilities)
            and endpoint.observed.sessions - self._sessions <= room
            and self._restarts == restarts
            and self._only_for in (None, area)
            and self.is_as_good_as_new()
        )

    def pass_to(self, other: ClientSession) -> None:
        """With its connection. Of its history, `other` sees the handshake alone."""
        mine, theirs = self.mcp.transport, other.transport
        assert isinstance(mine, StreamableHttp)
        assert isinstance(theirs, StreamableHttp)
        other.dispatcher.sent += self._handshake
        other.share_session(self.mcp)
        theirs.client.take_connection_of(mine.client)
        other.idle_method, self.mcp = self.mcp.idle_method, other

    def answers(self) -> bool:
        """Whether a harmless request gets a result in it. That is off the record."""
        transport = self.mcp.transport
        assert isinstance(transport, StreamableHttp)
        observed = transport.endpoint.observed
        if observed.doubts_new_connections:
            transport.client.drop_idle()
        with contextlib.suppress(Violation, SkipCheck):
            sent = self.mcp.start(self.mcp.idle_method)
            observed.connections_when_shown = observed.connections
            patience = min(transport.endpoint.timeout, DELETE_WAIT_S)
            reply = self.mcp.reply_to(sent, patience, grace=False)
            return sent.delivery.refusal is None and not reply.is_error
        return False


def can_be_spare(mcp: ClientSession) -> bool:
    """Not where it is bound to a connection, or had no handshake to save."""
    return isinstance(mcp.transport, StreamableHttp) and not mcp.stateless

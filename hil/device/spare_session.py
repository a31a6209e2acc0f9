"""A session that a skipped check left unused is as good as a new one, and saves the next a handshake."""

import time
from dataclasses import dataclass

from hil.client.session import ClientSession
from hil.transports.streamable_http import StreamableHttp

_MAX_AGE_S = 2.0  # well below the time after which a device may drop an idle session


@dataclass(frozen=True)
class SpareSession:
    """A session right after its handshake, with what would tell that the device may have dropped it."""

    mcp: ClientSession
    greeted_at: float
    sessions: int  # that we had opened by then
    restarts: int

    def suits(self, other: ClientSession, capabilities: object, restarts: int) -> bool:
        """Whether it can stand for the handshake of `other`."""
        mcp, endpoint = self.mcp, other.transport.endpoint
        return (
            mcp.transport.endpoint is endpoint
            and (mcp.revision, mcp.client_capabilities) == (other.revision, capabilities)
            and (self.sessions, self.restarts) == (endpoint.observed.sessions, restarts)
            and time.monotonic() - self.greeted_at < _MAX_AGE_S
        )


def can_be_spare(mcp: ClientSession) -> bool:
    """Not where it would hold a connection, or had no handshake to save."""
    return isinstance(mcp.transport, StreamableHttp) and not mcp.stateless

"""Finding out whether a device speaks the revision without a handshake."""

import contextlib
from dataclasses import dataclass, field

from hil.client.session import LISTS
from hil.client.stateless import StatelessSession
from hil.errors import Violation
from hil.wire.jsonrpc import Json, dig
from hil.wire.revisions import HANDSHAKE_REVISIONS, STATELESS
from hil.wire.stateless import DISCOVER

# Older firmware on a serial line may ignore the probe, and every run would wait for it.
PROBE_S = 3.0


@dataclass
class Discovery:
    """What a device without a handshake says of itself."""

    idle_method: str = DISCOVER
    versions: list[object] = field(default_factory=list)
    capabilities: Json = field(default_factory=dict)

    @property
    def offers_handshake(self) -> bool:
        return any(revision in self.versions for revision in HANDSHAKE_REVISIONS)


def discover(mcp: StatelessSession) -> Discovery | None:
    """None if it does not. One that has a broken server/discover does, so that the checks can say so."""
    with contextlib.suppress(Violation):
        result = _result(mcp, DISCOVER)
        versions, capabilities = dig(result, "supportedVersions"), dig(result, "capabilities")
        listed = versions if isinstance(versions, list) else []
        if STATELESS not in listed and dig(_result(mcp, "tools/list"), "resultType") is None:
            return None
        if not isinstance(capabilities, dict):
            capabilities = {kind: {} for method, (kind, *_) in LISTS.items() if _result(mcp, method)}
        return Discovery(DISCOVER if result else "tools/list", listed, capabilities)
    return None


def _result(mcp: StatelessSession, method: str) -> object:
    if method in mcp.transport.endpoint.observed.first_requests.fatal:
        return None
    timeout = mcp.transport.endpoint.timeout
    sent = mcp.start(method)
    try:
        reply = mcp.first_reply(
            sent, min(timeout, PROBE_S) if mcp.transport.endpoint.line else timeout, grace=False
        )
    except Violation:
        if sent.delivery.refusal is None:
            raise
        return None
    return reply.message.get("result")

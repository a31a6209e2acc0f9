"""One test's use of a device: its sessions, and what they leave on record."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from hil.arguments.generate import valid_arguments
from hil.bench import Board
from hil.client.session import ClientSession
from hil.client.transcript import Transcript
from hil.device.device import Device
from hil.device.negotiation import FIRST_SESSION, Negotiator
from hil.device.spare_session import SpareSession, can_be_spare
from hil.errors import Blocked, CheckPrevented, NoReply, SkipCheck, Violation
from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.transports.sse import Sse
from hil.wire.jsonrpc import Json, dig
from hil.wire.requirements import Requirement
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE, NEWEST

T = TypeVar("T")
C = TypeVar("C", bound=ClientSession)

UNANSWERED = "jsonrpc.request-answered"


@dataclass(frozen=True)
class Route:
    """How a test is to reach the device. With no transport, it is the device's main one."""

    transport: str | None = None
    revision: str = NEWEST


class CheckContext(Negotiator):
    """What a check reaches the device through. It opens sessions and keeps what checks share."""

    def __init__(self, device: Device, route: Route) -> None:
        super().__init__(device, route.transport or device.primary, route.revision)
        self.profile = device.profile
        self.data: dict[str, Any] = {}  # JSON values that go into results.json with this test
        self._client_capabilities: dict[ClientSession, Json | None] = {}
        self._area: str | None = None  # of its requirement. A user's own test has none, and shares nothing.
        self._first: SpareSession | None = None
        self._handed_on: ClientSession | None = None  # its first session, if that was an earlier check's
        self._traffic_before: object = None
        self._released_calls: list[Json] = []  # unanswered, of the first released session that had any

    def __repr__(self) -> str:
        return "mcp_context"

    @property
    def board(self) -> Board:
        """Skips the test if the device has no console."""
        if self.device.board is None:
            raise SkipCheck("it needs the board's console and reset line: add --port")
        return self.device.board

    def begin(self, requirement: Requirement | None) -> None:
        self._area = requirement.id.partition(".")[0] if requirement else None
        self._traffic_before = self._traffic()
        super().begin(requirement)

    def require(self, *capability: str) -> None:
        """Skips the test unless the device declares this capability. It needs no session."""
        (self._cache.memos.get(FIRST_SESSION) or self.connect()).require(*capability)

    def open(self, transport: str | None = None) -> ClientSession:
        """A new connection on which nothing has been said. It is closed when the test ends."""
        name = transport or self.transport
        if not self.stateless:
            return self._open(ClientSession, name, self.revision)
        if (found := self.discovery(name)) is None:
            raise SkipCheck(f"the device does not speak {self.revision} over {name}: name another revision")
        mcp = self.open_stateless(name)
        mcp.idle_method, mcp.capabilities = found.idle_method, found.capabilities
        return mcp

    def open_with_handshake(self) -> ClientSession:
        """As `open`, for a client of the older era, whichever revision the test is for."""
        return self._open(ClientSession, self.transport, LAST_HANDSHAKE)

    def connect(self, capabilities: Json | None = None, *, transport: str | None = None) -> ClientSession:
        """An initialised session, in which we declare these client capabilities.

        A check's first may be one that an earlier check has left as good as new. Every later one is new.
        """
        most = self.device.capacity.sessions
        if most is not None and len(self._client_capabilities) >= most and not self.stateless:
            raise SkipCheck(f"it needs more sessions at once than the device's {most}")
        area = None if self.has_sent else self._area
        spare, self.device.spare_session = self.device.spare_session, None
        try:
            mcp = self.open(transport)
        finally:
            self.device.spare_session = spare
        self._client_capabilities[mcp] = capabilities
        restarts = self.device.health.restarts
        if area and spare and spare.suits(mcp, capabilities, area, restarts):
            self.device.spare_session, self._first, self._handed_on = None, spare, mcp
            spare.pass_to(mcp)
        else:
            self.device.end_spare_session()
            self._handshake(mcp)
            if area and can_be_spare(mcp):
                self._first = SpareSession(mcp, restarts)
        if area:
            self._traffic_before = self._traffic()
        self.transcript.end_preamble()
        return mcp

    @property
    def has_sent(self) -> bool:
        """Whether the device has had more from this test than one handshake, on or off the record."""
        return self._traffic_before not in (None, self._traffic())

    @property
    def lost_an_earlier_session(self) -> bool:
        """Whether a request got 404 in the session that was handed on. Its age or past may be why."""
        history = self._handed_on.history if self._handed_on else []
        return any(
            isinstance(sent.delivery, HttpExchange) and sent.delivery.status == 404 for sent in history
        )

    @property
    def unanswered_calls(self) -> list[Json]:
        """The tool calls that got neither a reply nor a refusal."""
        return self._released_calls + [call for mcp in self._sessions for call in _unanswered_calls(mcp)]

    def set_session_aside(self) -> SpareSession | None:
        """Its first session, if another check could use that. It is then no longer closed with the rest."""
        spare = self._first
        if spare is None or spare.mcp not in self._sessions or not spare.is_as_good_as_new():
            return None
        self._sessions.remove(spare.mcp)
        transport = spare.mcp.transport
        spare.pass_to(ClientSession(type(transport), transport.endpoint, Transcript(), self.device.policy))
        return spare

    def arguments(self, tool: Json) -> Json | None:
        """Valid arguments for a tool: the profile's, else built from its schema. None if we have none."""
        hinted = self.profile.hints.arguments.get(tool["name"])
        return valid_arguments(tool) if hinted is None else dict(hinted)

    def once(self, find: Callable[["CheckContext"], T]) -> T:
        """`find(self)`, worked out by the first test that asks on this transport and revision.

        A request that goes unanswered there is not the fault of whichever check asked first, and is not sent
        again for the next.
        """
        if find not in self._cache.memos:
            try:
                with self._sessions_put_aside():
                    self._cache.memos[find] = find(self)
            except NoReply as error:
                broken = error.requirement or UNANSWERED
                self._cache.memos[find] = CheckPrevented(blocked_by=broken)
                raise Blocked(*error.findings, requirement=broken) from None
            for mcp in self._client_capabilities:
                if isinstance(mcp.transport, Sse) and mcp.is_untouched:
                    mcp.transport.skip_backlog()
            self.transcript.end_preamble()
        found: T = self._cache.memos[find]
        if isinstance(found, CheckPrevented):
            raise found
        return found

    def report(self, requirement: str, finding: str) -> None:
        """Records a breach of another requirement than the check's own, and goes on."""
        self.transcript.judge(requirement, finding, finding, self.transcript.evidence_for(Violation(finding)))

    def breaches_of(self, requirement: str) -> list[str]:
        """What the rule for this requirement has found in this test so far."""
        return [each.finding for each in self.transcript.breaches.values() if each.requirement == requirement]

    def require_nightly(self) -> None:
        if not self.settings.nightly:
            raise SkipCheck("it is slow: add --mcp-effort nightly")

    def reset(self) -> None:
        """Resets the board, then gives each session from `connect` a new handshake."""
        self.close_sessions()
        self.reset_board()
        self.device.forget_failures()
        self._come_back()

    def reset_board(self) -> None:
        """Skips the test if the device cannot be reset."""
        if not self.device.health.reset():
            raise SkipCheck("it needs a way to reset the device: add --port or --mcp-reset-command")

    def release(self, mcp: ClientSession) -> None:
        self._released_calls = self._released_calls or _unanswered_calls(mcp)
        super().release(mcp)
        self._client_capabilities.pop(mcp, None)

    @contextlib.contextmanager
    def off_the_record(self) -> Iterator["CheckContext"]:
        """Another context in this one's revision. Raises SkipCheck if none was ever agreed."""
        if self._cache.agreed is None:
            raise SkipCheck("no handshake has worked")
        other = CheckContext(self.device, Route(self.transport, self.revision))
        other._cache = self._cache
        try:
            yield other
        finally:
            other.close_sessions()

    def close_sessions(self) -> None:
        for mcp in reversed(self._sessions):
            mcp.close()

    def _open(self, kind: type[C], transport: str, revision: str) -> C:
        mcp = super()._open(kind, transport, revision)
        if isinstance(mcp.transport, HttpTransport):
            mcp.transport.client.borrows = self._area is not None
        return mcp

    def _on_send(self, payload: bytes) -> None:
        super()._on_send(payload)
        if self._first and self._area:
            self._first.note(payload, self._area)

    def _traffic(self) -> object:
        seen = [endpoint.observed for endpoint in self.device.endpoints.values()]
        latest = self.transcript.entries[-1] if self.transcript.entries else None
        return latest, sum(each.connections + each.payloads for each in seen)

    @contextlib.contextmanager
    def _sessions_put_aside(self) -> Iterator[None]:
        """On a device with few sessions, a shared step gets them all, if the test's own hold no state yet."""
        waiting = self._client_capabilities
        if self.device.capacity.sessions is None or not all(mcp.is_untouched for mcp in waiting):
            yield
            return
        for mcp in waiting:
            mcp.close()
        self._client_capabilities = {}
        try:
            yield
        finally:
            for mcp in list(self._client_capabilities):
                self.release(mcp)
            self._client_capabilities = waiting
        self._come_back()

    def _come_back(self) -> None:
        for mcp in self._client_capabilities:
            mcp.reconnect(self.device.endpoints[mcp.transport.name])
            self._handshake(mcp)

    def _handshake(self, mcp: ClientSession) -> None:
        opening = "discover.implemented" if mcp.stateless else "lifecycle.initialize"
        if isinstance(mcp.transport, HttpTransport):
            mcp.transport.client.inherit_connection()
        try:
            reply = mcp.join(self.revision, self._client_capabilities[mcp])
        except NoReply as error:
            raise Blocked(*error.findings, requirement=opening) from None
        agreed = dig(reply.message, "result", "protocolVersion") in HANDSHAKE_REVISIONS
        if reply.is_error or not (agreed or mcp.stateless):
            finding = f"{reply.method} worked earlier in the run, but now got {reply.summary}."
            raise Blocked(finding, requirement=opening)
        if not (mcp.transport.finishes_deliveries or mcp.stateless):
            with contextlib.suppress(NoReply):  # so that no later error can be about the handshake
                mcp.fence()


def _unanswered_calls(mcp: ClientSession) -> list[Json]:
    silent = (sent for sent in mcp.history if not (sent.refused or sent.unreadable))
    return [each for sent in silent for each in sent.unanswered if each.get("method") == "tools/call"]

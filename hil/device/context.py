"""One test's use of a device: its sessions, and what they leave on record."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar

from hil.arguments.generate import valid_arguments
from hil.bench import Board
from hil.client.idle import choose_idle_method
from hil.client.session import ClientSession
from hil.client.stateless import StatelessSession
from hil.client.transcript import Entry, Transcript
from hil.device.capacity import measure_capacity
from hil.device.device import Device, NegotiationCache
from hil.device.revisions import Discovery, discover
from hil.device.spare_session import SpareSession, can_be_spare
from hil.errors import Blocked, CheckPrevented, ConfigError, NoReply, SkipCheck, Violation
from hil.text import printable
from hil.transports import TRANSPORTS
from hil.transports.http.transport import HttpTransport
from hil.wire.jsonrpc import Json, dig
from hil.wire.requirements import Requirement
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE, NEWEST, REVISIONS, STATELESS, is_stateless

T = TypeVar("T")
C = TypeVar("C", bound=ClientSession)

UNANSWERED = "jsonrpc.request-answered"
_HANDSHAKE = "handshake"  # stands for the newest revision with a handshake that the device agrees to
_DISCOVERY = "discovery"
_FIRST_SESSION = "first session"  # its memo is the session that learned about the device, long closed


@dataclass(frozen=True)
class Route:
    """How a test is to reach the device. With no transport, it is the device's main one."""

    transport: str | None = None
    revision: str = NEWEST


class CheckContext:
    """What a check reaches the device through. It opens sessions and keeps what checks share."""

    def __init__(self, device: Device, route: Route) -> None:
        self.device = device
        self.settings = device.settings
        self.profile = device.profile
        self.transport = route.transport or device.primary
        self.revision = route.revision  # a date, once `begin` has run
        self._is_default = route.revision == NEWEST
        self.transcript = Transcript(
            lambda payload: device.requests.add(payload, self.transport, self.revision)
        )
        self.data: dict[str, Any] = {}  # JSON values that go into results.json with this test
        self._cache = NegotiationCache()
        self._sessions: list[ClientSession] = []
        self._client_capabilities: dict[ClientSession, Json | None] = {}
        self._is_check = False  # a user's own test always has a handshake of its own
        self._first: tuple[SpareSession, list[Entry]] | None = None  # with the traffic up to its handshake

    def __repr__(self) -> str:
        return "mcp_context"

    @property
    def board(self) -> Board:
        """Skips the test if the device has no console."""
        if self.device.board is None:
            raise SkipCheck("it needs the board's console and reset line: add --port")
        return self.device.board

    @property
    def stateless(self) -> bool:
        return is_stateless(self.revision)

    def begin(self, requirement: Requirement | None) -> None:
        """Settles the revision. Skips the test if the device or the requirement does not have it."""
        self._is_check = requirement is not None
        self.device.require(self.transport)
        self._settle(self._newest_for(requirement) if self._is_default else self.revision)
        if requirement is not None and self.revision not in requirement.revisions:
            self._skip_for_revision(requirement.revisions)

    def require(self, *capability: str) -> None:
        """Skips the test unless the device declares this capability. It needs no session."""
        (self._cache.memos.get(_FIRST_SESSION) or self.connect()).require(*capability)

    def require_handshake(self) -> None:
        """For a check of the older era whose requirement outlives it. Call it before connecting."""
        if self.stateless and not self._is_default:
            self._skip_for_revision(HANDSHAKE_REVISIONS)
        if self.stateless:
            self._settle(_HANDSHAKE)

    def discovery(self, transport: str | None = None) -> Discovery | None:
        """What the device says of itself without a handshake. None if it speaks no such revision."""
        name = transport or self.transport
        if name == self.transport and self._may_lock_era() and self.settings.revisions != (STATELESS,):
            self._negotiated(_HANDSHAKE)  # so that the probe shows whether both eras can be had
        if (key := (name, _DISCOVERY)) not in self.device.negotiations:
            self.device.negotiations[key] = cache = NegotiationCache()
            mcp = self.open_stateless(name)
            self.transcript.only_rules = ()  # most firmware is not of this revision, and owes it nothing
            try:
                found = cache.memos[discover] = discover(mcp)
                # Only a cache with a revision outlasts a reset, and a probe that kills must not come again.
                cache.agreed = STATELESS if found else _HANDSHAKE
                self.release(mcp)
            except CheckPrevented:
                del self.device.negotiations[key]
                raise
            finally:
                self.transcript.only_rules = None
        known: Discovery | None = self.device.negotiations[key].memos.get(discover)
        return known

    def agreed_revisions(self) -> list[str]:
        return [revision for revision in REVISIONS if self._negotiated(revision).agreed == revision]

    def has_handshake(self) -> bool:
        if self._may_lock_era() and (found := self.discovery()) and found.offers_handshake:
            return True
        return self._negotiated(_HANDSHAKE).agreed is not None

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

    def open_stateless(self, transport: str | None = None) -> StatelessSession:
        """As `open`, whichever revision the test is for."""
        return self._open(StatelessSession, transport or self.transport, STATELESS)

    def open_with_handshake(self) -> ClientSession:
        """As `open`, for a client of the older era, whichever revision the test is for."""
        return self._open(ClientSession, self.transport, LAST_HANDSHAKE)

    def connect(self, capabilities: Json | None = None, *, transport: str | None = None) -> ClientSession:
        """A new, initialised session, in which we declare these client capabilities."""
        most = self.device.capacity.sessions
        if most is not None and len(self._client_capabilities) >= most and not self.stateless:
            raise SkipCheck(f"it needs more sessions at once than the device's {most}")
        is_first = self._is_check and not self.transcript.entries
        spare, self.device.spare_session = self.device.spare_session, None
        try:
            mcp = self.open(transport)
        finally:
            self.device.spare_session = spare
        self._client_capabilities[mcp] = capabilities
        restarts = self.device.health.restarts
        if is_first and spare and not mcp.stateless and spare.suits(mcp, capabilities, restarts):
            self.device.spare_session = None
            mcp.take_over(spare.mcp)
            self._first = replace(spare, mcp=mcp), []
            if isinstance(mcp.transport, HttpTransport):
                mcp.transport.client.inherit_connection(resend=False)
        else:
            self.device.end_spare_session()
            self._handshake(mcp)
            if is_first and can_be_spare(mcp):
                sessions = mcp.transport.endpoint.observed.sessions
                self._first = (
                    SpareSession(mcp, time.monotonic(), sessions, restarts),
                    [*self.transcript.entries],
                )
        self.transcript.end_preamble()
        return mcp

    def leave_unused_session(self) -> bool:
        """Keeps it for the next check. False if this test has sent more than one plain handshake."""
        spare, traffic = self._first or (None, [])
        if self.transcript.needs_health_check or [*self.transcript.entries] != traffic:
            return False
        if spare is not None and spare.mcp in self._sessions:
            assert isinstance(spare.mcp.transport, HttpTransport)
            self._sessions.remove(spare.mcp)
            spare.mcp.transport.client.leave_connection()
            spare.mcp.transport.client.close()
            self.device.spare_session = spare
        return True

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
                self._cache.memos[find] = CheckPrevented(blocked_by=UNANSWERED)
                raise Blocked(*error.findings, requirement=UNANSWERED) from None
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
        """Closes a session before the test ends, to free what it holds on the device."""
        mcp.close()
        self._sessions.remove(mcp)
        self._client_capabilities.pop(mcp, None)

    def close_sessions(self) -> None:
        for mcp in reversed(self._sessions):
            mcp.close()

    def _settle(self, wanted: str) -> None:
        self._cache = self._negotiated(wanted)
        if self._cache.failure is not None:
            raise self._cache.failure
        if self._cache.agreed is None or wanted not in (_HANDSHAKE, self._cache.agreed):
            self._refuse_revision(wanted)
        assert self._cache.agreed is not None
        self.revision = self._cache.agreed
        self.transcript.end_preamble()

    def _skip_for_revision(self, suitable: tuple[str, ...]) -> NoReturn:
        if other := next(filter(self._may_agree_to, reversed(suitable)), None):
            raise SkipCheck(f"not in {self.revision}: add --mcp-revision {other}")
        raise SkipCheck(f"not in {self.revision}, and the device agrees to no revision that has it")

    def _may_agree_to(self, revision: str) -> bool:
        """False if it has declined. It is asked off the record, unless that could change a line's session."""
        if known := self.device.negotiations.get((self.transport, revision)):
            return known.agreed == revision
        newest = self.device.negotiations.get((self.transport, _HANDSHAKE))
        if newest and not is_stateless(revision) and revision >= (newest.agreed or ""):
            return revision == newest.agreed
        if self._may_lock_era() and not (is_stateless(revision) and self._is_default):
            return True
        if is_stateless(revision):
            return self.discovery() is not None
        if revision not in self._cache.memos:
            mcp = self._open(ClientSession, self.transport, revision)
            mcp.transcript.only_rules, self._cache.memos[revision] = (), False
            with contextlib.suppress(Violation):
                reply = mcp.initialize(revision, confirm=False)
                self._cache.memos[revision] = dig(reply.message, "result", "protocolVersion") == revision
            self.release(mcp)
            mcp.transcript.only_rules = None
        return bool(self._cache.memos[revision])

    def _may_lock_era(self) -> bool:
        """A serial line may keep to the era of its first session."""
        return self.device.endpoints[self.transport].line is not None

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

    def _open(self, kind: type[C], transport: str, revision: str) -> C:
        self.device.end_spare_session()  # a device has room for few
        usual = transport == self.transport and revision == self.revision == self._cache.agreed
        endpoint = self.device.require(transport)
        listings = self._cache.listings if usual else None
        mcp = kind(TRANSPORTS[transport], endpoint, self.transcript, self.device.policy, listings)
        if revision in REVISIONS:
            mcp.speak(revision)
        if revision == self.revision:
            mcp.idle_method = self._cache.idle_method
            mcp.idle_is_served = self._cache.memos.get(_FIRST_SESSION, mcp).idle_is_served
        self._sessions.append(mcp)
        return mcp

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

    def _newest_for(self, requirement: Requirement | None) -> str:
        revisions = REVISIONS if requirement is None else requirement.revisions
        if STATELESS not in revisions:
            return _HANDSHAKE
        return STATELESS if revisions[0] == STATELESS or self.discovery() else _HANDSHAKE

    def _refuse_revision(self, wanted: str) -> None:
        settings = self.settings
        if settings.named_revisions and all(self._negotiated(r).agreed != r for r in settings.revisions):
            newest = self._negotiated(self._newest_for(None)).agreed
            raise ConfigError(
                f"--mcp-revision: the device does not agree to {' or '.join(settings.revisions)}. "
                f"Its newest revision is {newest}: name that, or leave the option out."
            )
        if self._is_default and (handshake := self.device.negotiations.get((self.transport, _HANDSHAKE))):
            self.revision = handshake.agreed or self.revision  # what the rules saw meanwhile was in that one
        if wanted == _HANDSHAKE:
            raise SkipCheck(f"the device speaks only {STATELESS}, which does not have this")
        raise SkipCheck(f"the device does not agree to revision {wanted}")

    def _negotiated(self, wanted: str) -> NegotiationCache:
        key = (self.transport, wanted)
        if key not in self.device.negotiations:
            cache = self.device.negotiations[key] = NegotiationCache()
            try:
                (self._discover if is_stateless(wanted) else self._negotiate)(wanted, cache)
            except Blocked as error:
                cache.failure = error
            except CheckPrevented:  # which says nothing of the revision, so the next test asks again
                del self.device.negotiations[key]
                raise
        return self.device.negotiations[key]

    def _discover(self, wanted: str, cache: NegotiationCache) -> None:
        if (found := self.discovery()) is None:
            if (failure := self._negotiated(_HANDSHAKE).failure) is not None:
                raise failure
            return
        cache.agreed, cache.idle_method = wanted, found.idle_method
        mcp = self.open_stateless()
        mcp.idle_method, mcp.capabilities = found.idle_method, found.capabilities
        with contextlib.suppress(Violation):
            mcp.initialize(wanted)
        self._learn_about_device(mcp, cache)
        self.release(mcp)

    def _negotiate(self, wanted: str, cache: NegotiationCache) -> None:
        answers = []
        # Some firmware refuses a revision that it does not know, instead of offering its own.
        for revision in reversed(HANDSHAKE_REVISIONS) if wanted == _HANDSHAKE else [wanted]:
            mcp = self._open(ClientSession, self.transport, revision)
            mcp.idle_method = cache.idle_method
            try:
                reply = mcp.join(revision)
            except NoReply as error:
                answers.append(error.findings[0])
                if self.transcript.needs_health_check:
                    break
            else:
                offered = dig(reply.message, "result", "protocolVersion")
                if offered in HANDSHAKE_REVISIONS:
                    cache.agreed = offered
                    self._learn_about_device(mcp, cache)
                    self.release(mcp)
                    return
                what = (
                    reply.summary if reply.is_error else f"the protocolVersion {printable(repr(offered), 40)}"
                )
                answers.append(f"initialize got {what}.")
            self.release(mcp)
        if wanted == _HANDSHAKE:
            if (found := self.discovery()) is None or found.offers_handshake:
                raise Blocked(answers[0], requirement="lifecycle.initialize")
        elif (failure := self._negotiated(_HANDSHAKE).failure) is not None:
            raise failure

    def _learn_about_device(self, mcp: ClientSession, cache: NegotiationCache) -> None:
        """Whatever is wrong here has a check of its own to report it."""
        self.device.server_info = mcp.server_info
        with contextlib.suppress(Violation, SkipCheck):
            cache.listings["tools/list"] = mcp.tools()
        choose_idle_method(mcp)
        cache.idle_method, cache.memos[_FIRST_SESSION] = mcp.idle_method, mcp
        if not mcp.stateless:
            mcp.transport.endpoint.idle_method = mcp.idle_method
        measure_capacity(mcp, lambda: self._open(ClientSession, self.transport, mcp.revision))

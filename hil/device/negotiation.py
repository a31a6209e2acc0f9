"""Agreeing on a revision with the device. What one test finds out is kept for the rest."""

import contextlib
import functools
from typing import NoReturn, TypeVar

from hil.client.idle import choose_idle_method
from hil.client.session import ClientSession
from hil.client.stateless import StatelessSession
from hil.client.transcript import Transcript
from hil.device.capacity import count_clients, measure_capacity
from hil.device.device import Device, NegotiationCache
from hil.device.revisions import Discovery, discover
from hil.errors import Blocked, CheckPrevented, ConfigError, NoReply, SkipCheck, Violation
from hil.text import printable
from hil.transports import TRANSPORTS
from hil.wire.jsonrpc import dig
from hil.wire.requirements import Requirement
from hil.wire.revisions import HANDSHAKE_REVISIONS, NEWEST, REVISIONS, STATELESS, is_stateless

C = TypeVar("C", bound=ClientSession)

FIRST_SESSION = "first session"  # its memo is the session that learned about the device, long closed
_HANDSHAKE = "handshake"  # stands for the newest revision with a handshake that the device agrees to
_DISCOVERY = "discovery"


class Negotiator:
    """Settles the revision of one test, and opens connections that speak it."""

    def __init__(self, device: Device, transport: str, revision: str) -> None:
        self.device = device
        self.settings = device.settings
        self.transport = transport
        self.revision = revision  # a date, once `begin` has run
        self.transcript = Transcript(self._on_send)
        self._is_default = revision == NEWEST
        self._cache = NegotiationCache()
        self._sessions: list[ClientSession] = []

    @property
    def stateless(self) -> bool:
        return is_stateless(self.revision)

    def begin(self, requirement: Requirement | None) -> None:
        """Settles the revision. Skips the test if the device or the requirement does not have it."""
        self.device.require(self.transport)
        self._settle(self._newest_for(requirement) if self._is_default else self.revision)
        if requirement is not None and self.revision not in requirement.revisions:
            self._skip_for_revision(requirement.revisions)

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
            try:
                with self.transcript.only():  # most firmware is not of this revision, and owes it nothing
                    found = cache.memos[discover] = discover(mcp)
                    self.release(mcp)
            except CheckPrevented:
                del self.device.negotiations[key]
                raise
            # Only a cache with a revision outlasts a reset, and a probe that kills must not come again.
            cache.agreed = STATELESS if found else _HANDSHAKE
        known: Discovery | None = self.device.negotiations[key].memos.get(discover)
        return known

    def agreed_revisions(self) -> list[str]:
        return [revision for revision in REVISIONS if self._negotiated(revision).agreed == revision]

    def has_handshake(self) -> bool:
        if self._may_lock_era() and (found := self.discovery()) and found.offers_handshake:
            return True
        return self._negotiated(_HANDSHAKE).agreed is not None

    def open_stateless(self, transport: str | None = None) -> StatelessSession:
        """As `open`, whichever revision the test is for."""
        return self._open(StatelessSession, transport or self.transport, STATELESS)

    def release(self, mcp: ClientSession) -> None:
        """Closes a session before the test ends, to free what it holds on the device."""
        mcp.close()
        self._sessions.remove(mcp)

    def _on_send(self, payload: bytes) -> None:
        self.device.requests.add(payload, self.transport, self.revision)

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
            self._cache.memos[revision] = False
            with self.transcript.only():
                with contextlib.suppress(Violation):
                    reply = mcp.initialize(revision, confirm=False)
                    self._cache.memos[revision] = dig(reply.message, "result", "protocolVersion") == revision
                self.release(mcp)
        return bool(self._cache.memos[revision])

    def _may_lock_era(self) -> bool:
        """A serial line may keep to the era of its first session."""
        return self.device.endpoints[self.transport].line is not None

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
            mcp.idle_is_served = self._cache.memos.get(FIRST_SESSION, mcp).idle_is_served
        self._sessions.append(mcp)
        return mcp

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
                    if offered == revision:  # a test that names it would find out all the same things
                        self.device.negotiations.setdefault((self.transport, revision), cache)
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
        cache.idle_method, cache.memos[FIRST_SESSION] = mcp.idle_method, mcp
        if not mcp.stateless:
            mcp.transport.endpoint.idle_method = mcp.idle_method
        another = functools.partial(self._open, ClientSession, self.transport, mcp.revision)
        measure_capacity(mcp, another)
        if len(self.device.endpoints) == 1:  # or its limit would hold for the other transports too
            count_clients(mcp, another)

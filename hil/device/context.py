"""One test's use of a device: its conversations, and what they leave on record."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from hil.arguments.generate import valid_arguments
from hil.bench import Board
from hil.bench.errors import NoResetLine
from hil.client.session import Conversation
from hil.client.stateless import StatelessConversation
from hil.client.transcript import Record
from hil.device.capacity import measure_room
from hil.device.device import Device, Survey
from hil.device.revisions import Discovery, discover
from hil.errors import Blocked, ConfigError, NoReply, Unavailable, Violation
from hil.text import printable
from hil.transports import TRANSPORTS
from hil.wire.jsonrpc import Json, dig
from hil.wire.requirements import Requirement
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE, NEWEST, REVISIONS, STATELESS, is_stateless

T = TypeVar("T")
C = TypeVar("C", bound=Conversation)

_HANDSHAKE = "handshake"  # stands for the newest revision with a handshake that the device agrees to
_DISCOVERY = "discovery"


@dataclass(frozen=True)
class Route:
    """How a test is to reach the device. With no transport, it is the device's main one."""

    transport: str | None = None
    revision: str = NEWEST


class Trial:
    def __init__(self, device: Device, route: Route) -> None:
        self.device = device
        self.settings = device.settings
        self.profile = device.profile
        self.transport = route.transport or device.primary
        self.revision = route.revision  # a date, once `begin` has run
        self._is_default = route.revision == NEWEST
        self.record = Record(self.settings.secrets, device.board.expect_echo if device.board else None)
        self.data: dict[str, Any] = {}  # JSON values that go into results.json with this test
        self._survey = Survey()
        self._conversations: list[Conversation] = []
        self._client_capabilities: dict[Conversation, Json | None] = {}

    def __repr__(self) -> str:
        return "mcp_trial"

    @property
    def board(self) -> Board:
        """Skips the test if the device has no console."""
        if self.device.board is None:
            raise Unavailable("it needs the board's console and reset line: add --port")
        return self.device.board

    @property
    def stateless(self) -> bool:
        return is_stateless(self.revision)

    def begin(self, requirement: Requirement | None) -> None:
        """Settles the revision. Skips the test if the device or the requirement does not have it."""
        self.device.require(self.transport)
        self._settle(self._newest_for(requirement) if self._is_default else self.revision)
        if requirement is not None and self.revision not in requirement.revisions:
            raise Unavailable(f"not in {self.revision}: add --mcp-revision {requirement.revisions[-1]}")

    def require_handshake(self) -> None:
        """For a check of the older era whose requirement outlives it. Call it before connecting."""
        if self.stateless and not self._is_default:
            raise Unavailable(f"not in {self.revision}: add --mcp-revision {LAST_HANDSHAKE}")
        if self.stateless:
            self._settle(_HANDSHAKE)

    def discovery(self, transport: str | None = None) -> Discovery | None:
        """What the device says of itself without a handshake. None if it speaks no such revision."""
        name = transport or self.transport
        if name == self.transport and self._may_lock_era() and self.settings.revisions != (STATELESS,):
            self._surveyed(_HANDSHAKE)  # so that the probe shows whether both eras can be had
        if (key := (name, _DISCOVERY)) not in self.device.surveys:
            self.device.surveys[key] = survey = Survey()
            mcp = self.open_stateless(name)
            self.record.only_rules = ()  # most firmware is not of this revision, and owes it nothing
            try:
                found = survey.memos[discover] = discover(mcp)
                # Only a survey with a revision outlasts a reset, and a probe that kills must not come again.
                survey.agreed = STATELESS if found else _HANDSHAKE
                self.release(mcp)
            finally:
                self.record.only_rules = None
        known: Discovery | None = self.device.surveys[key].memos.get(discover)
        return known

    def has_handshake(self) -> bool:
        if self._may_lock_era() and (found := self.discovery()) and found.offers_handshake:
            return True
        return self._surveyed(_HANDSHAKE).agreed is not None

    def open(self, transport: str | None = None) -> Conversation:
        """A new connection on which nothing has been said. It is closed when the test ends."""
        name = transport or self.transport
        if not self.stateless:
            return self._open(Conversation, name, self.revision)
        if (found := self.discovery(name)) is None:
            raise Unavailable(f"the device does not speak {self.revision} over {name}: name another revision")
        mcp = self.open_stateless(name)
        mcp.idle_method, mcp.capabilities = found.idle_method, found.capabilities
        return mcp

    def open_stateless(self, transport: str | None = None) -> StatelessConversation:
        """As `open`, whichever revision the test is for."""
        return self._open(StatelessConversation, transport or self.transport, STATELESS)

    def open_with_handshake(self) -> Conversation:
        """As `open`, for a client of the older era, whichever revision the test is for."""
        return self._open(Conversation, self.transport, LAST_HANDSHAKE)

    def connect(self, capabilities: Json | None = None, *, transport: str | None = None) -> Conversation:
        """A new, initialised conversation, in which we declare these client capabilities."""
        most = self.device.room.sessions
        if most is not None and len(self._client_capabilities) >= most and not self.stateless:
            raise Unavailable(f"it needs more sessions at once than the device's {most}")
        mcp = self.open(transport)
        self._client_capabilities[mcp] = capabilities
        self._handshake(mcp)
        self.record.end_preamble()
        return mcp

    def arguments(self, tool: Json) -> Json | None:
        """Valid arguments for a tool: the profile's, else built from its schema. None if we have none."""
        hinted = self.profile.hints.arguments.get(tool["name"])
        return valid_arguments(tool) if hinted is None else dict(hinted)

    def once(self, find: Callable[["Trial"], T]) -> T:
        """`find(self)`, worked out by the first test that asks on this transport and revision."""
        if find not in self._survey.memos:
            with self._sessions_put_aside():
                self._survey.memos[find] = find(self)
            self.record.end_preamble()
        found: T = self._survey.memos[find]
        return found

    def require_nightly(self) -> None:
        if not self.settings.nightly:
            raise Unavailable("it is slow: add --mcp-effort nightly")

    def reset(self) -> None:
        """Resets the board, then gives each conversation from `connect` a new handshake."""
        self.hang_up()
        self.reset_board()
        self.device.forget_failures()
        self._come_back()

    def reset_board(self) -> None:
        """Skips the test if the device cannot be reset."""
        try:
            self.board.reset()
        except NoResetLine:
            raise Unavailable("it needs the board's reset line: use a local port or rfc2217://") from None

    def release(self, mcp: Conversation) -> None:
        """Closes a conversation before the test ends, to free its socket and session."""
        mcp.close()
        self._conversations.remove(mcp)
        self._client_capabilities.pop(mcp, None)

    def hang_up(self) -> None:
        for mcp in reversed(self._conversations):
            mcp.close()

    def _settle(self, wanted: str) -> None:
        self._survey = self._surveyed(wanted)
        if self._survey.failure is not None:
            raise self._survey.failure
        if self._survey.agreed is None or wanted not in (_HANDSHAKE, self._survey.agreed):
            self._refuse_revision(wanted)
        assert self._survey.agreed is not None
        self.revision = self._survey.agreed
        self.record.end_preamble()

    def _may_lock_era(self) -> bool:
        """A serial line may keep to the era of its first conversation."""
        return self.device.endpoints[self.transport].line is not None

    @contextlib.contextmanager
    def _sessions_put_aside(self) -> Iterator[None]:
        """On a device with few sessions, a shared step gets them all, if the test's own hold no state yet."""
        waiting = self._client_capabilities
        if self.device.room.sessions is None or not all(mcp.is_untouched for mcp in waiting):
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
        usual = transport == self.transport and revision == self.revision == self._survey.agreed
        endpoint = self.device.require(transport)
        listings = self._survey.listings if usual else None
        mcp = kind(TRANSPORTS[transport], endpoint, self.record, self.device.policy, listings)
        if revision in REVISIONS:
            mcp.speak(revision)
        if revision == self.revision:
            mcp.idle_method = self._survey.idle_method
        self._conversations.append(mcp)
        return mcp

    def _handshake(self, mcp: Conversation) -> None:
        opening = "discover.implemented" if mcp.stateless else "lifecycle.initialize"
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
        if settings.named_revisions and all(self._surveyed(r).agreed != r for r in settings.revisions):
            newest = self._surveyed(self._newest_for(None)).agreed
            raise ConfigError(
                f"--mcp-revision: the device does not agree to {' or '.join(settings.revisions)}. "
                f"Its newest revision is {newest}: name that, or leave the option out."
            )
        if wanted == _HANDSHAKE:
            raise Unavailable(f"the device speaks only {STATELESS}, which does not have this")
        raise Unavailable(f"the device does not agree to revision {wanted}")

    def _surveyed(self, wanted: str) -> Survey:
        key = (self.transport, wanted)
        if key not in self.device.surveys:
            survey = self.device.surveys[key] = Survey()
            try:
                (self._discover if is_stateless(wanted) else self._negotiate)(wanted, survey)
            except Blocked as error:
                survey.failure = error
        return self.device.surveys[key]

    def _discover(self, wanted: str, survey: Survey) -> None:
        if (found := self.discovery()) is None:
            if (failure := self._surveyed(_HANDSHAKE).failure) is not None:
                raise failure
            return
        survey.agreed, survey.idle_method = wanted, found.idle_method
        mcp = self.open_stateless()
        mcp.idle_method, mcp.capabilities = found.idle_method, found.capabilities
        with contextlib.suppress(Violation):
            mcp.initialize(wanted)
        self._look_around(mcp, survey)
        self.release(mcp)

    def _negotiate(self, wanted: str, survey: Survey) -> None:
        answers = []
        # Some firmware refuses a revision that it does not know, instead of offering its own.
        for revision in reversed(HANDSHAKE_REVISIONS) if wanted == _HANDSHAKE else [wanted]:
            mcp = self._open(Conversation, self.transport, revision)
            mcp.idle_method = survey.idle_method
            try:
                reply = mcp.join(revision)
            except NoReply as error:
                answers.append(error.findings[0])
                if self.record.suspect:
                    break
            else:
                offered = dig(reply.message, "result", "protocolVersion")
                if offered in HANDSHAKE_REVISIONS:
                    survey.agreed = offered
                    self._look_around(mcp, survey)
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
        elif (failure := self._surveyed(_HANDSHAKE).failure) is not None:
            raise failure

    def _look_around(self, mcp: Conversation, survey: Survey) -> None:
        """Whatever is wrong here has a check of its own to report it."""
        self.device.server_info = mcp.server_info
        with contextlib.suppress(Violation, Unavailable):
            survey.listings["tools/list"] = mcp.tools()
        try:
            mcp.fence()
        except Violation:
            survey.idle_method = mcp.idle_method = "tools/list"
        measure_room(mcp, lambda: self._open(Conversation, self.transport, mcp.revision))

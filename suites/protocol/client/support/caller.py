"""The client under test, as a check sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pytest

from hil.device.client_device import ClientDevice
from hil.device.context import Trial
from hil.device.health import HANG
from hil.errors import BenchError, DeviceError, NoReply, Unavailable, Violation
from hil.mock_server import encodings
from hil.mock_server.client_run import Call, Visit
from hil.mock_server.script import Form, Script
from hil.wire.requirements import catalogue
from hil.wire.revisions import HANDSHAKE_REVISIONS, NEWEST, OLDEST

T = TypeVar("T")

CLIENT_CHECKS = [
    pytest.mark.client,
    pytest.mark.mcp_firmware("mcp_client"),
    pytest.mark.mcp_transports("streamable-http"),
]


@dataclass(frozen=True)
class Habits:
    """What the client does with a plain server. It is the measure for all other visits."""

    script: Script
    visit: Visit
    broken_rules: frozenset[str]


class Caller:
    def __init__(self, trial: Trial, requirement: str | None) -> None:
        if not isinstance(trial.device, ClientDevice):
            raise Unavailable(
                "it is for an MCP client: add --mcp-firmware mcp_client, or a profile with a [client] table"
            )
        self.trial, self.device, self._wanted = trial, trial.device, trial.revision
        if self._wanted not in (NEWEST, *HANDSHAKE_REVISIONS):
            raise Unavailable("clients are checked in the revisions that have a handshake")
        self.habits = self.once(_survey)
        sessions = self.habits.visit.sessions
        if not sessions:
            raise Unavailable("the client sends no initialize request")
        if self.habits.script.http_sse:
            trial.transport = "sse"
            if self._wanted not in (NEWEST, OLDEST):
                raise Unavailable(f"the client speaks HTTP+SSE, which only {OLDEST} has")
        trial.revision = sessions[0].revision
        if sessions[0].asked != trial.revision and self.habits.visit.steps == ["initialize"]:
            raise Unavailable(f"the client does not accept revision {trial.revision}")
        if requirement and trial.revision not in (revisions := catalogue()[requirement].revisions):
            raise Unavailable(f"not in {trial.revision}: add --mcp-revision {revisions[-1]}")

    @property
    def short_timeout(self) -> float:
        """What the firmware is told to wait, if it can be told, when no reply will come."""
        return max(1.0, self.trial.settings.timeout / 10)

    def once(self, find: Callable[["Caller"], T]) -> T:
        """`find(self)`, worked out by the first test that asks. If the device dies, only that one fails."""
        memos, key = self.device.memos, (find, self._wanted)
        if key not in memos:
            try:
                memos[key] = find(self)
            except DeviceError:
                memos[key] = None
                raise
        if memos[key] is None:
            raise Unavailable("the device went down in an earlier check that this one shares a step with")
        found: T = memos[key]
        return found

    def visit(self, *, timeout: float | None = None, **changes: Any) -> Visit:
        """Has the client visit a server that is plain but for these changes to its `Script`."""
        return self.run(replace(self.habits.script, **changes), timeout)

    def streamed(self, form: Form) -> Visit:
        """A visit on which the replies after the handshake have this form."""
        usual = self.habits.script.form or encodings.plain_json
        return self.visit(form=form, handshake_form=usual)

    def twisted(self, *, timeout: float | None = None, **changes: Any) -> tuple[Visit, Call]:
        """Likewise, with the request that met the twist. Skips the test if there is none."""
        if not changes.get("twist_handshake"):
            self.require_requests()
        visit = self.visit(timeout=timeout, **changes)
        if visit.twisted is None:
            raise Unavailable("the client did not get as far as the request that this is about")
        return visit, visit.twisted

    def run(self, script: Script, timeout: float | None = None) -> Visit:
        visit = self.device.visit(script, self.trial.record, timeout)
        if visit.calls:
            return visit
        if not self.device.has_called:
            raise BenchError(
                f"The firmware did not call {self.device.url}.",
                "Check connect and url in the profile's [client], and that no firewall blocks that port.",
            )
        self.trial.record.suspect = True
        raise NoReply("The client no longer connects.", requirement=HANG)

    def require_requests(self) -> None:
        if not self.habits.visit.work:
            raise Unavailable("the client makes no request after the handshake")

    def require_streams(self) -> None:
        if self.trial.revision == OLDEST:
            raise Unavailable(f"in {OLDEST}, no reply to a POST is a stream")
        if self.lacks(self.once(stream_visit)):
            raise Unavailable("the client does not read event streams, which is reported once")

    def require_unbroken(self, rule: str) -> None:
        if rule in self.habits.broken_rules:
            raise Unavailable(f"blocked by {rule}, which is reported once")

    def lacks(self, visit: Visit) -> list[str]:
        """The client's usual steps that it did not take on this visit."""
        return [step for step in self.habits.visit.steps if step not in visit.steps]

    def expect_usual_steps(self, visit: Visit, circumstance: str, *, repeatable: bool = True) -> None:
        usual = self.habits.visit.steps
        if len(usual) < 2:
            raise Unavailable("the client does nothing after initialize that would show what it understood")
        if missing := self.lacks(visit):
            again = self.visit().steps  # it may not do the same each time
            missing = [step for step in missing if step in again]
        if missing and repeatable:
            visit = self.run(visit.script)
            missing = [step for step in missing if step not in visit.steps]
        if missing:
            before = usual[: usual.index(missing[0])][-1:]
            visit.cite(*[call for call in visit.calls if call.step in before][:1])
            raise Violation(
                f"{circumstance}, the client did not go on to {missing[0]}, as it otherwise does."
            )

    def expect_rule_kept(self, rule: str) -> None:
        """For a check that provokes what a rule watches."""
        if breaches := [each for each in self.trial.record.breaches.values() if each.requirement == rule]:
            self.trial.record.transcript.extend(breaches[0].evidence)
            raise Violation(*(breach.finding for breach in breaches))


def stream_visit(client: Caller) -> Visit:
    return client.streamed(encodings.plain_stream)


def _survey(client: Caller) -> Habits:
    wanted = client.trial.revision
    script = Script(
        revision=None if wanted == NEWEST else wanted, session_id=None if wanted == OLDEST else "{}"
    )
    visit = client.run(replace(script, from_silence=not client.device.has_called))
    if all(call.request.verb == "GET" for call in visit.calls):
        script = Script(encodings.on_open_stream, revision=OLDEST, session_id=None, http_sse=True)
        visit = client.run(replace(script, from_silence=True))
    elif visit.sessions and visit.sessions[0].revision > OLDEST and len(visit.steps) < 2:
        streaming = replace(script, form=encodings.plain_stream)  # perhaps it reads nothing else
        if len((other := client.run(streaming)).steps) > len(visit.steps):
            script, visit = streaming, other
    broken_rules = frozenset(rule for rule, _ in client.trial.record.breaches)
    if not (visit.sessions or broken_rules):
        raise BenchError(
            f"The firmware called {client.device.url}, but sent no initialize request.",
            "Look at transcript.log. Clients are checked in the revisions that have a handshake.",
        )
    return Habits(script, visit, broken_rules)

"""The client under test, as a check sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pytest

from hil.device.client_device import ClientDevice
from hil.device.context import CheckContext
from hil.device.health import HANG
from hil.errors import BenchError, CheckPrevented, DeviceError, NoReply, SkipCheck, Violation
from hil.mock_server import encodings
from hil.mock_server.client_run import Call, ClientRun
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
    """What the client does with a plain server. It is the measure for all other runs."""

    script: Script
    run: ClientRun
    broken_rules: frozenset[str]


class Caller:
    """Runs the client against scripts, for the checks."""

    def __init__(self, context: CheckContext, requirement: str | None) -> None:
        if not isinstance(context.device, ClientDevice):
            raise SkipCheck(
                "it is for an MCP client: add --mcp-firmware mcp_client, or a profile with a [client] table"
            )
        self.context, self.device, self._wanted = context, context.device, context.revision
        if self._wanted not in (NEWEST, *HANDSHAKE_REVISIONS):
            raise SkipCheck("clients are checked in the revisions that have a handshake")
        self.habits = self.once(_survey)
        sessions = self.habits.run.sessions
        if not sessions:
            raise SkipCheck("the client sends no initialize request")
        if self.habits.script.http_sse:
            context.transport = "sse"
            if self._wanted not in (NEWEST, OLDEST):
                raise SkipCheck(f"the client speaks HTTP+SSE, which only {OLDEST} has")
        context.revision = sessions[0].revision
        if sessions[0].asked != context.revision and self.habits.run.steps == ["initialize"]:
            raise SkipCheck(f"the client does not accept revision {context.revision}")
        if requirement and context.revision not in (revisions := catalogue()[requirement].revisions):
            raise SkipCheck(f"not in {context.revision}: add --mcp-revision {revisions[-1]}")

    @property
    def short_timeout(self) -> float:
        """What the firmware is told to wait, if it can be told, when no reply will come."""
        return max(1.0, self.context.settings.timeout / 10)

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
            raise CheckPrevented("the device went down in an earlier check that this one shares a step with")
        found: T = memos[key]
        return found

    def run(self, *, timeout: float | None = None, **changes: Any) -> ClientRun:
        """Has the client run a server that is plain but for these changes to its `Script`."""
        return self.run_script(replace(self.habits.script, **changes), timeout)

    def streamed(self, form: Form) -> ClientRun:
        """A run on which the replies after the handshake have this form."""
        usual = self.habits.script.form or encodings.plain_json
        return self.run(form=form, handshake_form=usual)

    def run_scenario(self, *, timeout: float | None = None, **changes: Any) -> tuple[ClientRun, Call]:
        """Likewise, with the request that met the scenario. Skips the test if there is none."""
        if not changes.get("scenario_in_handshake"):
            self.require_requests()
        run = self.run(timeout=timeout, **changes)
        if run.scenario_call is None:
            raise SkipCheck("the client did not get as far as the request that this is about")
        return run, run.scenario_call

    def run_script(self, script: Script, timeout: float | None = None) -> ClientRun:
        run = self.device.run(script, self.context.transcript, timeout)
        if run.calls:
            return run
        if not self.device.has_called:
            raise BenchError(
                f"The firmware did not call {self.device.url}.",
                "Check connect and url in the profile's [client], and that no firewall blocks that port.",
            )
        self.context.transcript.needs_health_check = True
        raise NoReply("The client no longer connects.", requirement=HANG)

    def require_requests(self) -> None:
        if not self.habits.run.work:
            raise SkipCheck("the client makes no request after the handshake")

    def require_streams(self) -> None:
        if self.context.revision == OLDEST:
            raise SkipCheck(f"in {OLDEST}, no reply to a POST is a stream")
        if self.lacks(self.once(stream_run)):
            raise CheckPrevented(blocked_by="client.stream-replies")

    def require_unbroken(self, rule: str) -> None:
        if rule in self.habits.broken_rules:
            raise CheckPrevented(blocked_by=rule)

    def lacks(self, run: ClientRun) -> list[str]:
        """The client's usual steps that it did not take on this run."""
        return [step for step in self.habits.run.steps if step not in run.steps]

    def expect_usual_steps(self, run: ClientRun, circumstance: str, *, repeatable: bool = True) -> None:
        usual = self.habits.run.steps
        if len(usual) < 2:
            raise SkipCheck("the client does nothing after initialize that would show what it understood")
        if missing := self.lacks(run):
            again = self.run().steps  # it may not do the same each time
            missing = [step for step in missing if step in again]
        if missing and repeatable:
            run = self.run_script(run.script)
            missing = [step for step in missing if step not in run.steps]
        if missing:
            before = usual[: usual.index(missing[0])][-1:]
            run.cite(*[call for call in run.calls if call.step in before][:1])
            raise Violation(
                f"{circumstance}, the client did not go on to {missing[0]}, as it otherwise does."
            )

    def expect_rule_kept(self, rule: str) -> None:
        """For a check that provokes what a rule watches."""
        if breaches := [
            each for each in self.context.transcript.breaches.values() if each.requirement == rule
        ]:
            self.context.transcript.entries.extend(breaches[0].evidence)
            raise Violation(*(breach.finding for breach in breaches))


def stream_run(client: Caller) -> ClientRun:
    return client.streamed(encodings.plain_stream)


def _survey(client: Caller) -> Habits:
    wanted = client.context.revision
    script = Script(
        revision=None if wanted == NEWEST else wanted, session_id=None if wanted == OLDEST else "{}"
    )
    run = client.run_script(replace(script, from_silence=not client.device.has_called))
    if all(call.request.verb == "GET" for call in run.calls):
        script = Script(encodings.on_open_stream, revision=OLDEST, session_id=None, http_sse=True)
        run = client.run_script(replace(script, from_silence=True))
    elif run.sessions and run.sessions[0].revision > OLDEST and len(run.steps) < 2:
        streaming = replace(script, form=encodings.plain_stream)  # perhaps it reads nothing else
        if len((other := client.run_script(streaming)).steps) > len(run.steps):
            script, run = streaming, other
    broken_rules = frozenset(rule for rule, _ in client.context.transcript.breaches)
    if not (run.sessions or broken_rules):
        raise BenchError(
            f"The firmware called {client.device.url}, but sent no initialize request.",
            "Look at transcript.log. Clients are checked in the revisions that have a handshake.",
        )
    return Habits(script, run, broken_rules)

"""Turning what happened in one test into outcomes."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from hil.client.tool_policy import UnlistedTool
from hil.client.transcript import MAX_ENTRY_CHARS, Entry
from hil.config.profile import KnownFailure
from hil.device.after_test import HealthCheck
from hil.device.console_signs import console_excerpt
from hil.device.context import UNANSWERED, CheckContext
from hil.device.delete_trial import ON_DELETE
from hil.device.device import Device
from hil.device.health import CRASH, HANG, Health
from hil.device.late_hangs import answered_just_before, first_unanswered, is_harmless
from hil.device.outages import telling_outage
from hil.errors import (
    BenchError,
    Blocked,
    CheckPrevented,
    ConfigError,
    DeviceError,
    NoReply,
    SessionEnded,
    SkipCheck,
    Violation,
)
from hil.report.results import Outcome, Tested
from hil.text import printable
from hil.transports.first_requests import EITHER
from hil.transports.http.transport import WELL_FORMED
from hil.verdict import breaches
from hil.verdict.compatibility import fail_for_clients
from hil.verdict.known_failures import applies, apply_known, fatal_in, is_about
from hil.verdict.marks import cite, mark_failed, traffic_of
from hil.verdict.renames import known_failures_of
from hil.verdict.sightings import sightings
from hil.verdict.tested import describe, sdk_of
from hil.wire.requirements import FAILING_LEVELS, catalogue
from hil.wire.revisions import REVISIONS

_OPENINGS = ("lifecycle.initialize", "discover.implemented")


class Verdict(BaseModel):
    """All that one test adds to the results. It travels on pytest's report, also from an xdist worker."""

    outcome: Outcome
    breaches: list[Outcome] = Field(default_factory=list)
    listed: list[KnownFailure] = Field(default_factory=list)  # those that this test should provoke
    examined: dict[str, int] = Field(default_factory=dict)
    tested: Tested | None = None
    bench_error: str | None = None
    config_error: str | None = None
    stop: str | None = None  # why no later test can run


@dataclass
class Attempt:
    """A test as pytest ran it."""

    requirement: str | None
    case: str
    rerun: str
    error: BaseException | None = None
    evidence: list[Entry] = field(default_factory=list)
    seconds: float = 0.0
    is_packaged: bool = True  # and not one of the user's own

    def outcome(self) -> Outcome:
        return Outcome(requirement=self.requirement, case=self.case, status="passed", rerun=self.rerun)


def without_device(attempt: Attempt, abort_reason: str) -> Verdict:
    """For a test whose device did not come up, or is gone."""
    verdict = Verdict(outcome=attempt.outcome(), stop=abort_reason)
    outcome = verdict.outcome
    if isinstance(attempt.error, DeviceError):
        first, *rest = str(attempt.error).splitlines()
        outcome.findings, outcome.console = [printable(first)], [printable(line) for line in rest]
        mark_failed(outcome, CRASH, strict=False)
    else:
        outcome.status, outcome.reason = "not-run", abort_reason
        _note_bench_error(verdict, attempt.error)
    return verdict


def known_to_kill(attempt: Attempt, context: CheckContext) -> Verdict | None:
    """For a test that is not run, as the device could not be reset after its known crash or hang."""
    outcome = attempt.outcome()
    outcome.transport = context.transport
    listed = () if context.device.health.can_reset else context.profile.known_failures
    # The revision is not settled yet, unless the user has named it.
    for outcome.revision in [context.revision] if context.revision in REVISIONS else REVISIONS:
        if known := fatal_in(listed, outcome):
            break
    else:
        return None
    broke = HANG if known.name.startswith(HANG) else CRASH
    outcome.status, outcome.broke, outcome.blocked_by = "known", broke, broke
    outcome.reason = f"it is not sent to a device that cannot be reset: {known.reason}"
    cite(outcome, broke)
    return Verdict(outcome=outcome, tested=describe(context.device))


def judge(attempt: Attempt, context: CheckContext, after: HealthCheck) -> Verdict:
    outcome = attempt.outcome()
    outcome.perf = context.data.pop("perf", None)
    discoveries = context.data.pop("outcomes", [])
    outcome.transport, outcome.seconds, outcome.data = context.transport, attempt.seconds, context.data
    outcome.revision = context.revision if context.revision in REVISIONS else ""
    verdict = Verdict(outcome=outcome, tested=describe(context.device, sdk_of(context, after)))
    verdict.listed = [known for known in context.profile.known_failures if outcome.case in known.checks]
    if after.health.state == "lost":
        outcome.status, outcome.reason = "not-run", "the bench disturbed it"
        verdict.bench_error = f"{printable(after.health.finding)} (during {attempt.case})"
    elif after.broke and not after.is_inherited:
        _mark_down(outcome, after, _before_going_down(context, after) or _last_sent(attempt, context))
        outcome.capabilities = context.device.capabilities
    elif after.broke and attempt.error is not None and not after.survived:
        _mark_blocked(outcome, after.broke)
    elif isinstance(attempt.error, UnlistedTool) and not attempt.is_packaged:
        outcome.status, outcome.findings = (
            "failed",
            [printable(f"The test calls a tool, but {attempt.error}.")],
        )
    elif attempt.error is not None:
        _judge_error(verdict, attempt.error, attempt.evidence, context)
    if after.is_inherited:
        verdict.breaches.append(_inherited(after, context))
        verdict.examined[str(after.broke)] = 1
    if health := context.device.health.delete_trial.harm:
        context.device.health.delete_trial.harm = None
        verdict.breaches.append(_down_on_delete(health, outcome, context))
    if after.bench_error is not None:
        verdict.stop = "the device was lost"
        _note_bench_error(verdict, after.bench_error)
    if outcome.status in ("failed", "warning"):
        outcome.traffic = outcome.traffic or traffic_of(attempt.evidence)
        outcome.console = console_excerpt(after.health, after.console)
    elif outcome.status == "passed" and outcome.requirement:
        cite(outcome, outcome.requirement)
    if after.health.state != "lost":
        verdict.examined |= context.transcript.examined
        # A device that is down answers nothing, which is no defect of its own.
        explained = UNANSWERED if after.broke and not after.survived else None
        verdict.breaches += [
            each for each in breaches.broken_rules(outcome, context) if each.requirement != explained
        ]
    verdict.breaches += breaches.discovered(outcome, discoveries, context)
    if context.device.health.gone:
        _mark_last_crash([outcome, *verdict.breaches])
    apply_known(outcome, known_failures_of(context.device))
    if outcome.blocked_by and not _refuses_clients(outcome, attempt.error, context.device):
        _excuse_blocked(verdict, context)
    fail_for_clients([outcome, *verdict.breaches], context.device.named_clients)
    return verdict


def _judge_error(
    verdict: Verdict, error: BaseException, evidence: list[Entry], context: CheckContext
) -> None:
    outcome, transcript = verdict.outcome, context.transcript
    broken_rules = [requirement for requirement, _ in transcript.breaches]
    if isinstance(error, CheckPrevented):
        outcome.status, outcome.reason, outcome.blocked_by = (
            "not-run",
            printable(str(error)),
            error.blocked_by,
        )
    elif isinstance(error, SkipCheck):
        outcome.status, outcome.reason = "skipped", printable(context.device.policy.advise(str(error)))
    elif isinstance(error, BenchError | ConfigError):
        outcome.status, outcome.reason = "not-run", "the run could not go on"
        verdict.stop = outcome.reason
        _note_bench_error(verdict, error)
    elif outcome.requirement and WELL_FORMED in broken_rules:
        # Stray bytes on a connection hit whichever check is running, and say nothing about its subject.
        _mark_blocked(outcome, WELL_FORMED)
    elif outcome.requirement and isinstance(error, SessionEnded):
        outcome.status, outcome.reason = "not-run", "the device ended its session right after the handshake"
    elif isinstance(error, Blocked) and error.requirement:
        if error.requirement not in broken_rules:
            transcript.judge(error.requirement, error.findings[0], error.findings[0], evidence)
        _mark_blocked(outcome, error.requirement)
    elif isinstance(error, DeviceError | AssertionError):
        lines = error.findings if isinstance(error, Violation) else str(error).splitlines()[:1]
        outcome.findings = [printable(line) for line in dict.fromkeys(lines)] or ["The check failed."]
        mark_failed(outcome, _blame(outcome, error), strict=context.settings.strict)
    elif outcome.requirement and "schema.result" in broken_rules:
        # A check may trust the shape that the schema promises.
        _mark_blocked(outcome, "schema.result")
    else:
        outcome.status, outcome.findings = "failed", [printable(f"{type(error).__name__}: {error}")]


def _blame(outcome: Outcome, error: BaseException) -> str | None:
    if isinstance(error, Violation) and error.requirement:
        return error.requirement
    own = catalogue().get(outcome.requirement or "")
    if isinstance(error, NoReply) and (own is None or own.level_in(outcome.revision) not in FAILING_LEVELS):
        return UNANSWERED
    return outcome.requirement


def _before_going_down(context: CheckContext, after: HealthCheck) -> list[Entry]:
    """The request behind it, where the test went on to send others."""
    first = first_unanswered(list(context.transcript.entries)) if after.broke == HANG else []
    if first and not is_harmless(first[0].text):
        return answered_just_before(list(context.transcript.entries), first) + first
    outage = telling_outage(context.transcript.entries)
    is_unseen = after.health.crash is None and (after.broke == CRASH or bool(context.settings.listen))
    if outage is None or outage.began_with_a_refusal or not (outage.is_evident or is_unseen):
        return []
    if len(outage.exchange) == 1:  # it overlapped with another request
        return context.transcript.last_work()
    return outage.exchange


def _last_sent(attempt: Attempt, context: CheckContext) -> list[Entry]:
    """A device may answer first and go down afterwards, when the check has already ended its session."""
    if all(entry.text.startswith("HTTP DELETE") for entry in attempt.evidence if entry.label == "sent"):
        return context.transcript.last_work() or attempt.evidence
    return attempt.evidence


def _mark_down(outcome: Outcome, after: HealthCheck, evidence: list[Entry]) -> None:
    outcome.findings = [printable(after.health.finding)]
    outcome.backtrace = [printable(frame) for frame in after.health.backtrace]
    outcome.traffic = traffic_of(evidence)
    if culprit := after.culprit:
        requests = {"earlier": culprit.earlier, "sent": culprit.request}
        outcome.traffic = [
            (label, printable(each.payload, MAX_ENTRY_CHARS)) for label, each in requests.items() if each
        ]
        how = "Sending it again brought it back" if culprit.confirmed else "Only the time points to it"
        outcome.reason = f"This was traced to the request. {how}."
        if EITHER in culprit.shared:
            outcome.reason = (
                "It came soon after the first calls of these tools. With a reset, the one is found."
            )
    mark_failed(outcome, after.broke, strict=False)


def _inherited(after: HealthCheck, context: CheckContext) -> Outcome:
    """No test is to blame, or that one has been reported already. So it is reported as a broken rule is."""
    assert after.culprit is not None
    request = after.culprit.request
    outcome = Outcome(
        requirement=after.broke,
        case=printable(after.culprit.shared or request.sender.case),
        status="failed",
        rule=True,
        seen_in=request.sender.case,
        capabilities=context.device.capabilities,
        transport=request.transport,
        revision=request.revision if request.revision in REVISIONS else "",
        rerun=request.sender.rerun,
        console=console_excerpt(after.health, after.console),
    )
    _mark_down(outcome, after, [])
    apply_known(outcome, known_failures_of(context.device))
    return outcome


def _down_on_delete(health: Health, own: Outcome, context: CheckContext) -> Outcome:
    """It is tried before the first test, so any test shows it."""
    outcome = Outcome(
        requirement=health.broke,
        case=ON_DELETE,
        status="failed",
        rule=True,
        seen_in=own.case,
        **own.model_dump(include={"transport", "revision", "rerun"}),
    )
    _mark_down(outcome, HealthCheck(health), [Entry(0, "sent", "HTTP DELETE, with the id of a new session")])
    apply_known(outcome, known_failures_of(context.device))
    return outcome


def _mark_last_crash(outcomes: list[Outcome]) -> None:
    """The device came back from any before it."""
    for outcome in [each for each in outcomes if any(seen.is_fatal for seen in sightings(each))][-1:]:
        outcome.stays_down = True


def _mark_blocked(outcome: Outcome, requirement_id: str) -> None:
    outcome.status, outcome.blocked_by = "not-run", requirement_id
    outcome.reason = str(CheckPrevented(blocked_by=requirement_id))


def _refuses_clients(outcome: Outcome, error: BaseException | None, device: Device) -> bool:
    """Whether the handshake failed. No profile excuses the checks behind that, which are all of them."""
    failed_handshakes = [cache.failure for cache in device.negotiations.values()]
    return outcome.blocked_by in _OPENINGS or error in failed_handshakes


def _excuse_blocked(verdict: Verdict, context: CheckContext) -> None:
    """A check that waits on a known failure counts as known."""
    outcome, requirement_id = verdict.outcome, str(verdict.outcome.blocked_by)
    if seen := [breach for breach in verdict.breaches if breach.requirement == requirement_id]:
        excused = all(breach.status == "known" for breach in seen)
    else:  # it is another check's to report
        listed = context.profile.known_failures
        excused = any(is_about(known, requirement_id) and applies(known, outcome) for known in listed)
    if excused:
        outcome.status, outcome.broke = "known", requirement_id
        outcome.reason = f"it waits on {requirement_id}, which is a known failure"
        cite(outcome, requirement_id)


def _note_bench_error(verdict: Verdict, error: BaseException | None) -> None:
    if error is None:
        return
    message = "\n".join(printable(line, 2000) for line in str(error).splitlines())
    if isinstance(error, ConfigError):
        verdict.config_error = message
    else:
        verdict.bench_error = message

"""The outcomes that a test adds besides its own: broken rules, and what the fuzzer found."""

from collections.abc import Iterator
from dataclasses import replace

from hil.client.transcript import Breach
from hil.device.context import CheckContext
from hil.report.results import Outcome
from hil.verdict.known_failures import apply_known
from hil.verdict.marks import cite, mark_failed, traffic_of
from hil.verdict.renames import known_failures_of
from hil.wire.requirements import catalogue
from hil.wire.revisions import LAST_HANDSHAKE


def broken_rules(own: Outcome, context: CheckContext) -> Iterator[Outcome]:
    for whole in context.transcript.breaches.values():
        reported_by_check = whole.requirement == own.broke
        if (
            reported_by_check
            or (own.revision or LAST_HANDSHAKE) not in catalogue()[whole.requirement].revisions
        ):
            continue
        for breach in _by_subject(whole):
            outcome = Outcome(
                requirement=breach.requirement,
                case=breach.case,
                status="failed",
                rule=True,
                seen_in=own.case,
                count=breach.count,
                findings=breach.findings,
                subjects=list(breach.subjects),
                traffic=traffic_of(breach.traffic),
                **own.model_dump(include={"transport", "revision", "rerun"}),
            )
            mark_failed(outcome, breach.requirement, strict=context.settings.strict)
            apply_known(outcome, known_failures_of(context.device))
            yield outcome


def _by_subject(breach: Breach) -> Iterator[Breach]:
    """Each method and tool is excused on its own. The collector joins them again."""
    count = max(breach.count - len(breach.subjects), 0) + 1
    for subject, exchange in breach.subjects.items():
        yield replace(breach, subjects={subject: exchange}, evidence=exchange, count=count)
        count = 1
    if not breach.subjects:
        yield breach


def discovered(own: Outcome, discoveries: list[Outcome], context: CheckContext) -> Iterator[Outcome]:
    """Outcomes whose cases are known only once a test has run. They are reported as those of rules are."""
    for outcome in discoveries:
        assert outcome.requirement is not None
        outcome.transport, outcome.revision = own.transport, own.revision
        outcome.rerun = f"{own.rerun} {outcome.rerun}".strip()
        cite(outcome, outcome.requirement)
        if outcome.findings:
            outcome.capabilities = context.device.capabilities
            mark_failed(outcome, outcome.requirement, strict=context.settings.strict)
            apply_known(outcome, known_failures_of(context.device))
        yield outcome

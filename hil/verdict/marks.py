"""Writing a requirement and its evidence into an outcome."""

from hil.client.transcript import Entry
from hil.report.results import Outcome
from hil.wire.requirements import FAILING_LEVELS, catalogue
from hil.wire.revisions import LAST_HANDSHAKE


def cite(outcome: Outcome, requirement_id: str) -> None:
    requirement = catalogue()[requirement_id]
    usual = LAST_HANDSHAKE if LAST_HANDSHAKE in requirement.revisions else requirement.revisions[-1]
    revision = outcome.revision or usual
    outcome.level, outcome.text = requirement.level_in(revision), requirement.text
    outcome.source, outcome.url = requirement.source_in(revision), requirement.url_in(revision)


def mark_failed(outcome: Outcome, requirement_id: str | None, *, strict: bool) -> None:
    outcome.status, outcome.broke = "failed", requirement_id
    if requirement_id is not None:
        cite(outcome, requirement_id)
        if outcome.level not in FAILING_LEVELS and not strict:
            outcome.status = "warning"


def traffic_of(entries: list[Entry]) -> list[tuple[str, str]]:
    return [(entry.label, entry.text) for entry in entries]

"""Gathers the verdicts of a run, and reports each broken rule once."""

import time
from collections import Counter
from datetime import UTC, datetime
from importlib.metadata import version

from hil.client.rules.messages import RULES
from hil.config.profile import KnownFailure
from hil.report.results import Outcome, Results, Tested
from hil.verdict.causes import rank
from hil.verdict.compatibility import add_compatibility
from hil.verdict.judge import Verdict
from hil.verdict.marks import cite
from hil.verdict.review import Review, came_to_its_end, review
from hil.verdict.sightings import sightings

EXIT_FAILED = 1
EXIT_CONFIG = 4
EXIT_BENCH = 10
EXIT_INCOMPLETE = 11

_MAX_MERGED = 500


class ResultCollector:
    """Builds the results of a run from its verdicts."""

    def __init__(self, command: str) -> None:
        started = datetime.now(UTC).isoformat(timespec="seconds")
        self.results = Results(tool_version=version("pytest-mcp-hil"), started=started, command=command)
        self.config_error: str | None = None
        self._started = time.monotonic()
        self._breaches: dict[tuple[object, ...], Outcome] = {}
        self._listed: dict[KnownFailure, None] = {}
        self._poor_witnesses: set[str | None] = set()  # slow, or they may never come to a verdict
        self._reviews: list[Review] = []
        self._examined: Counter[str] = Counter()
        self._bench_errors: dict[str, set[str]] = {}  # the boards that each message is about

    def add(self, verdict: Verdict) -> None:
        device = self._index(verdict.tested) if verdict.tested else 0
        for outcome in (verdict.outcome, *verdict.breaches):
            outcome.device = device
        self.results.outcomes.append(verdict.outcome)
        if verdict.outcome.perf or not came_to_its_end(verdict.outcome):
            self._poor_witnesses.add(verdict.outcome.case)
        for breach in verdict.breaches:
            first = self._breaches.setdefault(_identity(breach), breach)
            if first is not breach:
                self._merge(first, breach)
            for subject in breach.subjects if verdict.outcome.status != "skipped" else ():
                if subject not in first.subjects_seen_in or self._is_better(
                    breach, first.subjects_seen_in[subject]
                ):
                    first.subjects_seen_in[subject] = verdict.outcome.case
        self._listed |= dict.fromkeys(verdict.listed)
        self._examined.update(verdict.examined)
        if verdict.bench_error:
            self.add_bench_error(verdict.bench_error, verdict.outcome.board)
        self.config_error = self.config_error or verdict.config_error

    def add_bench_error(self, message: str, board: str) -> None:
        """What befalls several boards, such as a failed build, is said once."""
        self._bench_errors.setdefault(message, set()).update(filter(None, [board]))
        self.results.bench_errors = [
            f"{', '.join(sorted(boards))}: {text}" if boards else text
            for text, boards in self._bench_errors.items()
        ]

    def close_rules(self) -> dict[str, list[Outcome]]:
        """Adds the outcomes of the rules to the results, and returns them by requirement. Call it once."""
        outcomes = [*self.results.outcomes, *self._breaches.values()]
        self._reviews = review(self._listed, outcomes, self.results.devices)
        stale = [_stale(each.known) for each in self._reviews if each.is_fixed]
        idle = RULES if any(rule in self._examined for rule in RULES) else ()  # a client is held to others
        by_rule: dict[str, list[Outcome]] = {rule: [] for rule in (*idle, *self._examined)}
        for outcome in (*self._breaches.values(), *stale):
            by_rule.setdefault(str(outcome.requirement), []).append(outcome)
        for rule, outcomes in by_rule.items():
            if not outcomes:
                outcomes.append(self._unbroken(rule))
            self.results.outcomes += outcomes
        return by_rule

    def finish(self, pytest_exit_code: int) -> int:
        """The exit code of the run."""
        results = self.results
        if pytest_exit_code:
            code = pytest_exit_code
        elif any(outcome.status == "failed" for outcome in results.outcomes):
            code = EXIT_FAILED
        elif self.config_error:
            code = EXIT_CONFIG
        elif results.bench_errors or not results.devices:
            code = EXIT_BENCH
        elif any(outcome.status == "not-run" for outcome in results.outcomes):
            code = EXIT_INCOMPLETE
        else:
            code = 0
        results.causes = rank(results, self._reviews)
        add_compatibility(results)
        results.exit_code, results.seconds = code, round(time.monotonic() - self._started, 3)
        return code

    def _merge(self, first: Outcome, breach: Outcome) -> None:
        if self._is_better(breach, first.seen_in):
            first.seen_in, first.rerun = breach.seen_in, breach.rerun
        first.count += breach.count
        first.findings = [*dict.fromkeys(first.findings + breach.findings)][:_MAX_MERGED]
        first.subjects = [*dict.fromkeys(first.subjects + breach.subjects)][:_MAX_MERGED]

    def _is_better(self, breach: Outcome, witness: str | None) -> bool:
        return witness in self._poor_witnesses and breach.seen_in not in self._poor_witnesses

    def _unbroken(self, rule: str) -> Outcome:
        outcome = Outcome(requirement=rule, case="every message", status="passed", rule=True)
        cite(outcome, rule)
        if count := self._examined[rule]:
            outcome.count = count
        else:
            outcome.status, outcome.reason = "skipped", "the device sent nothing that this rule applies to"
        return outcome

    def _index(self, tested: Tested) -> int:
        """Later descriptions of a device know more about it, and its address may change."""
        devices = self.results.devices
        for index, device in enumerate(devices):
            if (device.kind, device.port, device.firmware) == (tested.kind, tested.port, tested.firmware):
                devices[index], tested.sdk = tested, device.sdk or tested.sdk
                return index
        devices.append(tested)
        return len(devices) - 1


def _identity(outcome: Outcome) -> tuple[object, ...]:
    route = outcome.chip, outcome.transport, outcome.revision
    # The fuzzer's subjects are not held against a profile, so they must not pass for those of a check.
    causes = frozenset((seen.cause, seen.is_fuzzed) for seen in sightings(outcome))
    return outcome.requirement, outcome.case, outcome.status, causes, *route


def _stale(known: KnownFailure) -> Outcome:
    requirement = known.name.partition("/")[0]
    outcome = Outcome(requirement=requirement, case=known.cause or known.case[0], status="failed", rule=True)
    cite(outcome, requirement)
    outcome.stale, outcome.findings = True, [f"The profile lists {outcome.case} as known, but it is fixed."]
    outcome.reason = "Run mcp-hil accept to remove it, or give it intermittent = true."
    return outcome

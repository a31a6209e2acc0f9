"""A model of a few services and their manager, and random steps that are held against it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from suites.protocol.service.support.documented import LOW_POWER, MOVES, Cell, allowed, departures
from suites.protocol.service.support.hub import (
    INBOX_DEPTH,
    NOT_FOUND,
    OK,
    Hub,
    Report,
    shown,
    tool_name,
)

COUNT = 3
MAX_SUBSCRIPTIONS = 8
SERVICES = st.sampled_from(range(COUNT))
EVENTS = st.sampled_from([1, 2])
BATCHES = st.sampled_from(["start", "stop"])
OPERATIONS = st.sampled_from(["start", "stop", "pause", "resume", *LOW_POWER, "deinit"])


class Mismatch(Exception):
    """The hub did not do what the model says."""

    def __init__(self, steps: list[str], finding: str) -> None:
        super().__init__(f"{finding} Steps after init: {'; '.join(steps)}.")
        self.steps = len(steps)
        self.seen_at = time.monotonic()


@dataclass
class Subject:
    """The model of one service."""

    state: str = "UNINITIALIZED"
    registered: bool = False
    skips: str | None = None
    subscribed_since_init: int = 0
    subscriptions: list[tuple[str, int]] = field(default_factory=list)
    inbox: list[tuple[int, int]] = field(default_factory=list)


class HubMachine(RuleBasedStateMachine):
    """A state machine that takes random steps on the hub."""

    def __init__(self, hub: Hub, excused: set[Cell], mismatches: list[Mismatch]) -> None:
        """`excused` holds what is wrong even as a single step, which other checks report."""
        super().__init__()
        self.hub = hub
        self.excused = excused
        self.mismatches = mismatches
        self.subjects = [Subject() for _ in range(COUNT)]
        self.steps: list[str] = []
        self.payload = 0
        self.built_in = hub.step("reset").registered

    @initialize()
    def create(self) -> None:
        for service in range(COUNT):
            self._operate(service, "init", failing=False)
        self.steps.clear()

    @rule(service=SERVICES, operation=OPERATIONS, failing=st.booleans())
    def operate(self, service: int, operation: str, failing: bool) -> None:
        if operation == "deinit" and self.subjects[service].registered:
            self.unregister(service)  # the manager must not be left with a dead service
        self._operate(service, operation, failing=failing)
        if operation == "deinit":  # what a dead service does is for the single steps to show
            self._operate(service, "init", failing=False)

    @rule(service=SERVICES, choice=st.integers(0, 2))
    def advance(self, service: int, choice: int) -> None:
        """An operation that the state allows, which chance alone would pick too seldom."""
        state = self.subjects[service].state
        moves = [step for source, step in MOVES if source == state and step != "deinit"]
        self._operate(service, moves[choice % len(moves)], failing=False)

    @rule(service=SERVICES, way=st.sampled_from(["callback", "queue"]), event=EVENTS)
    def subscribe(self, service: int, way: str, event: int) -> None:
        subject = self.subjects[service]
        if subject.subscribed_since_init < MAX_SUBSCRIPTIONS:
            subject.subscriptions.append((way, event))
            subject.subscribed_since_init += 1
            report = self.hub.event(way, event, service=service)
            self._check(f"subscribe svc{service} to {event} by {way}", report, OK)

    @rule(service=SERVICES, event=EVENTS)
    def unsubscribe(self, service: int, event: int) -> None:
        subject = self.subjects[service]
        kept = [each for each in subject.subscriptions if each[1] != event]
        result = NOT_FOUND if kept == subject.subscriptions else OK
        subject.subscriptions = kept
        report = self.hub.event("unsubscribe", event, service=service)
        self._check(f"unsubscribe svc{service} from {event}", report, result)

    @rule(service=SERVICES, event=EVENTS)
    def publish(self, service: int, event: int) -> None:
        subject, payload = self.subjects[service], self.payload
        self.payload = (payload + 1) % 256
        ways = [way for way, wanted in subject.subscriptions if wanted == event]
        queued = min(ways.count("queue"), INBOX_DEPTH - len(subject.inbox))
        subject.inbox += [(event, payload)] * queued
        due = [f"callback event {event} payload {payload}"] * ways.count("callback")
        due += [] if queued else [f"released {payload}"]
        report = self.hub.event("publish", event, payload, service)
        trace = [f"svc{service} {line}" for line in due]
        self._check(f"publish {event} from svc{service}", report, OK, trace)

    @rule(service=SERVICES)
    def drain(self, service: int) -> None:
        inbox, trace = self.subjects[service].inbox, []
        while inbox:
            event, payload = delivery = inbox.pop(0)
            trace.append(f"svc{service} queue event {event} payload {payload}")
            trace += [] if delivery in inbox else [f"svc{service} released {payload}"]
        self._check(f"drain svc{service}", self.hub.event("drain", service=service), OK, trace)

    @rule(service=SERVICES, skips=st.none() | BATCHES)
    def register(self, service: int, skips: str | None) -> None:
        subject = self.subjects[service]
        if not subject.registered:
            subject.registered, subject.skips = True, skips
            report = self.hub.register(service, tools=1, **({f"skip_{skips}": True} if skips else {}))
            self._check(f"register svc{service}" + (f" with skip_{skips}" if skips else ""), report, OK)

    @rule(service=SERVICES)
    def unregister(self, service: int) -> None:
        subject = self.subjects[service]
        result, subject.registered = OK if subject.registered else NOT_FOUND, False
        self._check(f"unregister svc{service}", self.hub.step("unregister", service=service), result)

    @rule(service=SERVICES)
    def look_up(self, service: int) -> None:
        known, name = self.subjects[service].registered, f"svc{service}"
        report = self.hub.step("find", key=name)
        self._check(f"find {name}", report, OK if known else NOT_FOUND, [f"{name} found"] * known)
        if self.hub.call(tool_name(service)).refused == known:
            self._fail([f"The tool of {name} {'does not run' if known else 'still runs'}."])

    @rule(operation=BATCHES)
    def batch(self, operation: str) -> None:
        report = self.hub.step(f"{operation}_all")
        for service, subject in enumerate(self.subjects):
            reached = subject.registered and subject.skips != operation
            excused = (subject.state, operation, False) in self.excused
            if reached and (excused or report.state(service) in allowed(subject.state, operation).states):
                subject.state = report.state(service)
            elif reached:
                subject.state = allowed(subject.state, operation).states[0]
        self._check(f"{operation}_all", report, report.result, report.trace)

    def _operate(self, service: int, operation: str, *, failing: bool) -> None:
        subject = self.subjects[service]
        report = self.hub.operate(operation, service, failing=failing)
        before, subject.state = subject.state, report.state(service)
        if operation == "deinit":
            subject.subscriptions, subject.subscribed_since_init = [], 0
        self._check(f"{'failing ' * failing}{operation} svc{service}", report, report.result, report.trace)
        if (before, operation, failing) not in self.excused:
            self._fail(departures(report, before, operation, failing=failing, service=service))
        changes = report.lines("changed", service=service)
        due = [f"changed {before}>{subject.state}"] if subject.state != before else []
        if operation not in ("init", "deinit") and changes != due:
            self._fail([f"The last step gave {shown(changes)}, not {shown(due)}."])

    def _check(self, step: str, report: Report, result: str, trace: Iterable[str] = ()) -> None:
        """Also that the step has touched nothing else."""
        self.steps.append(step)
        findings = [
            f"svc{service} is {report.state(service)}, not {subject.state}."
            for service, subject in enumerate(self.subjects)
            if report.state(service) != subject.state
        ]
        if report.result != result:
            findings.append(f"The last step returned {report.result}, not {result}.")
        if report.trace != (due := list(trace)):
            findings.append(f"The last step gave {shown(report.trace)}, not {shown(due)}.")
        if report.registered != self.built_in + sum(subject.registered for subject in self.subjects):
            findings.append("The manager's count of services is wrong.")
        self._fail(findings)

    def _fail(self, findings: Iterable[str]) -> None:
        for finding in findings:
            self.mismatches.append(Mismatch(self.steps, finding))
            raise self.mismatches[-1]

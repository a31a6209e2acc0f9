"""What one test's sessions leave behind: a transcript, and what the rules saw."""

import contextlib
import itertools
import math
import re
import time
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field

from hil.client.finding import Finding
from hil.text import printable
from hil.wire import jsonrpc

MAX_ENTRIES = 500
MAX_ENTRY_CHARS = 2000
MAX_BREACHES = 50
MAX_SUBJECTS = 50
EVIDENCE_ENTRIES = 6
MAX_EXCHANGES_SHOWN = 12
# What breaks these is the content of one tool, resource or prompt, which the finding therefore names.
_ABOUT_CONTENT = ("schema.result", "jsonrpc.valid-json", "jsonrpc.utf8")
_ROUTINE = re.compile(r'^HTTP |"method":"(initialize|notifications/initialized|ping|[a-z/]+/list)"')


@dataclass(frozen=True)
class Entry:
    """One line of a transcript."""

    seconds: float
    label: str
    text: str


@dataclass
class Breach:
    """One way in which a rule was broken. Equal ones collapse into a count."""

    requirement: str
    case: str
    finding: str
    evidence: list[Entry]
    count: int = 1
    # Each request whose reply broke it, as "METHOD" or "METHOD NAME", with its exchange.
    subjects: dict[str, list[Entry]] = field(default_factory=dict)

    @property
    def findings(self) -> list[str]:
        return [f"{self.finding} (from {name})" for name in self._by_name] or [self.finding]

    @property
    def traffic(self) -> list[Entry]:
        """The exchange of each finding."""
        return _joined(self._by_name.values()) or self.evidence

    @property
    def _by_name(self) -> dict[str, list[Entry]]:
        named = {subject.partition(" ")[2]: exchange for subject, exchange in self.subjects.items()}
        return named if self.requirement in _ABOUT_CONTENT and "" not in named else {}


class Transcript:
    """The traffic of one test, and the rules that it broke."""

    def __init__(self, on_send: Callable[[bytes], None] | None = None) -> None:
        self.on_send = on_send
        self.entries: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self.breaches: dict[tuple[str, str], Breach] = {}
        self.examined: Counter[str] = Counter()
        self.needs_health_check = False  # a connection broke or a deadline passed
        self.only_rules: Container[str] | None = None  # for input whose meaning parsers may differ on
        self.subject: str | None = None  # the request whose reply the rules are looking at
        self._started = time.monotonic()
        self._preamble_ends = deque([0.0], maxlen=MAX_ENTRIES)
        self.last_sent_at = self._started

    @property
    def breach_count(self) -> int:
        return sum(breach.count for breach in self.breaches.values())

    def note(self, label: str, text: str | bytes) -> Entry:
        if label == "sent":
            self.last_sent_at = time.monotonic()
        shown = printable(text, MAX_ENTRY_CHARS)
        self.entries.append(entry := Entry(time.monotonic() - self._started, label, shown))
        return entry

    def judge(
        self, requirement: str, case: str, problem: str | None, evidence: list[Entry] | None = None
    ) -> None:
        """Counts one application of a rule, and keeps the problem if there was one. Never raises."""
        if self.only_rules is not None and requirement not in self.only_rules:
            return
        self.examined[requirement] += 1
        if problem is None:
            return
        key = (requirement, printable(case, 120))
        if key in self.breaches:
            self.breaches[key].count += 1
        elif sum(rule == requirement for rule, _ in self.breaches) < MAX_BREACHES:
            self.breaches[key] = Breach(*key, printable(problem), evidence or self.evidence())
        if self.subject and (breach := self.breaches.get(key)) and len(breach.subjects) < MAX_SUBJECTS:
            subject = printable(self.subject, 160)
            breach.subjects[subject] = breach.subjects.get(subject) or self.evidence()

    @contextlib.contextmanager
    def only(self, *rules: str) -> Iterator[None]:
        """No other rule judges the traffic meanwhile."""
        before, self.only_rules = self.only_rules, rules
        try:
            yield
        finally:
            self.only_rules = before

    def end_preamble(self) -> None:
        """What came so far, such as a handshake, is not evidence for what comes next."""
        self._preamble_ends.append(time.monotonic() - self._started)

    def evidence_for(self, error: BaseException | None) -> list[Entry]:
        """The exchange of each of the error's findings, or else the latest traffic."""
        findings = [each for each in getattr(error, "findings", ()) if isinstance(each, Finding)]
        distinct = list(dict.fromkeys(findings))[:MAX_EXCHANGES_SHOWN]
        return _joined(map(self._exchange_of, distinct)) or self.evidence()

    def evidence(self, until: float | None = None) -> list[Entry]:
        """The latest traffic, from the last thing sent. If that got no answer, some of what led to it."""
        end = math.inf if until is None else until - self._started
        since = max((each for each in self._preamble_ends if each <= end), default=0.0)
        recent = [entry for entry in self.entries if since <= entry.seconds <= end]
        recent = recent[-EVIDENCE_ENTRIES:]
        sends = [index for index, entry in enumerate(recent) if entry.label == "sent"]
        if not sends or recent[-1].label == "sent":
            return recent
        if recent[-1].label != "fault" and not recent[-1].text.startswith(("{", "[", "HTTP ")):
            return recent
        start = sends[-1]
        while start - 1 in sends:
            start -= 1
        return recent[start:]

    def last_work(self) -> list[Entry]:
        """The latest exchange that is no handshake, ping, list or bare HTTP, even in a preamble."""
        entries = list(self.entries)
        for at, entry in reversed(list(enumerate(entries))):
            if entry.label == "sent" and not _ROUTINE.search(entry.text):
                return [entry, *itertools.takewhile(lambda each: each.label != "sent", entries[at + 1 :])]
        return []

    def _exchange_of(self, finding: Finding) -> list[Entry]:
        if not finding.sources:
            return self.evidence(finding.found_at)
        entries: list[Entry] = []
        for source in finding.sources:
            if isinstance(source, dict):
                entries.append(Entry(0, "received", printable(jsonrpc.encode(source), MAX_ENTRY_CHARS)))
            else:
                entries += getattr(source, "traffic", ())
        return entries


def _joined(exchanges: Iterable[list[Entry]]) -> list[Entry]:
    shown = itertools.islice(exchanges, MAX_EXCHANGES_SHOWN)
    return list(dict.fromkeys(entry for exchange in shown for entry in exchange))

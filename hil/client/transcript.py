"""What one test's sessions leave behind: a transcript, and what the rules saw."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Container
from dataclasses import dataclass

from hil.text import Secrets

MAX_ENTRIES = 500
MAX_ENTRY_CHARS = 2000
MAX_BREACHES = 50
EVIDENCE_ENTRIES = 6


@dataclass(frozen=True)
class Entry:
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


class Transcript:
    def __init__(
        self, secrets: Secrets | None = None, on_send: Callable[[bytes], None] | None = None
    ) -> None:
        self.on_send = on_send
        self.secrets = secrets or Secrets()
        self.entries: deque[Entry] = deque(maxlen=MAX_ENTRIES)
        self.breaches: dict[tuple[str, str], Breach] = {}
        self.examined: Counter[str] = Counter()
        self.needs_health_check = False  # a connection broke or a deadline passed
        self.only_rules: Container[str] | None = None  # for input whose meaning parsers may differ on
        self._started = time.monotonic()
        self._preamble_ended = 0.0
        self.last_sent_at = self._started

    def note(self, label: str, text: str | bytes) -> None:
        if label == "sent":
            self.last_sent_at = time.monotonic()
        shown = self.secrets.show(text, MAX_ENTRY_CHARS)
        self.entries.append(Entry(time.monotonic() - self._started, label, shown))

    def judge(
        self, requirement: str, case: str, problem: str | None, evidence: list[Entry] | None = None
    ) -> None:
        """Counts one application of a rule, and keeps the problem if there was one. Never raises."""
        if self.only_rules is not None and requirement not in self.only_rules:
            return
        self.examined[requirement] += 1
        if problem is None:
            return
        key = (requirement, self.secrets.show(case, 120))
        if key in self.breaches:
            self.breaches[key].count += 1
        elif sum(rule == requirement for rule, _ in self.breaches) < MAX_BREACHES:
            self.breaches[key] = Breach(*key, self.secrets.show(problem), evidence or self.evidence())

    def end_preamble(self) -> None:
        """What came so far, such as a handshake, is not evidence for what comes next."""
        self._preamble_ended = time.monotonic() - self._started

    def evidence(self, until: float | None = None) -> list[Entry]:
        """The latest traffic, from the last thing sent. If that got no JSON back, some of what led to it."""
        end = math.inf if until is None else until - self._started
        recent = [entry for entry in self.entries if self._preamble_ended <= entry.seconds <= end]
        recent = recent[-EVIDENCE_ENTRIES:]
        sends = [index for index, entry in enumerate(recent) if entry.label == "sent"]
        if not sends or not recent[-1].text.startswith(("{", "[")) or recent[-1].label == "sent":
            return recent
        start = sends[-1]
        while start - 1 in sends:
            start -= 1
        return recent[start:]

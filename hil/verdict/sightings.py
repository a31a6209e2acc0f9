"""Names the cause of each finding. Grouping, known failures and `accept` all work from these names.

A name depends on its finding alone, so that a test can be excused while the run goes on.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hil.report.api import API_REQUIREMENT
from hil.report.results import Outcome, Traffic
from hil.transports.first_requests import TOOL_CALL
from hil.verdict.advice import Advice, depends_on_timing, recognise
from hil.verdict.backtraces import Signature, signature
from hil.verdict.crash_inputs import input_kind

FUZZ_CASE = "generated_inputs"
CRASH, HANG = "robustness.no-crash", "robustness.no-hang"
NOT_REPRODUCED = "not reproduced"  # the case of a crash that did not come again
OWN = "own"  # stands for the requirement of a user's test

_FATAL = {CRASH: CRASH, HANG: HANG, "fuzz.no-crash": CRASH, "fuzz.no-hang": HANG}
# What differs between two sightings of one defect: addresses, ids, echoed bytes, and measured amounts.
_VOLATILE = re.compile(
    r"0x[0-9a-f]+|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{24,}\b"
    r"|(?<=bytes )[0-9a-f]{2}( [0-9a-f]{2})*\b|\d[\d.,]*(?= ?(m?s|bytes|k?B|calls|times)\b|%)",
    re.IGNORECASE,
)
_RULE_IN_FUZZ = re.compile(r"(.*) \(([a-z]+\.[a-z0-9-]+)\)")
_NO_REPLY = re.compile(r"no reply|no HTTP response|never answered|nothing came back")
_OPENS = ("earlier", "sent")  # the first labels a request whose effect shows only in the next
_CARRIERS = ("ping", "server/discover", "tools/list", "initialize")  # checks vary these in many ways


@dataclass(frozen=True)
class Sighting:
    """One finding, and what an excuse has to name to cover it. An empty part is not asked for."""

    outcome: Outcome
    finding: str
    exchange: Traffic
    cause: str
    symptom: str = ""  # how it showed
    subject: str = ""  # the method or tool that showed it
    check: str = ""  # the case that showed it
    trigger: str = ""  # tells apart crashes whose cause has one name
    damaged: bool = False  # a crash whose backtrace is chance
    wider: tuple[str, ...] = ()  # for a crash with no telling backtrace: causes that would explain it too
    is_explained: bool = False  # it was given one of those
    witness: str = ""  # for a rule: a check in which this subject breaks it

    @property
    def shown_by(self) -> str:
        """The check to run in order to see it again."""
        outcome = self.outcome
        is_own = not outcome.rule or (self.is_fatal and not self.is_fuzzed)
        return outcome.case if is_own else self.witness or str(outcome.seen_in)

    @property
    def requirement(self) -> str:
        return self.outcome.broke or self.outcome.requirement or OWN

    @property
    def is_fatal(self) -> bool:
        return self.requirement in _FATAL

    @property
    def is_fuzzed(self) -> bool:
        return self.outcome.seen_in == FUZZ_CASE


def stable(text: str) -> str:
    return _VOLATILE.sub("*", text)


def sightings(outcome: Outcome, findings: list[str] | None = None) -> Iterator[Sighting]:
    """Those of the outcome's findings, unless others are given."""
    findings = outcome.findings if findings is None else findings
    exchanges = _exchanges(outcome.traffic)
    requirement = outcome.broke or outcome.requirement
    if outcome.broke is None:  # a user's assertion, or a mistake in a test's code
        cause = f"{requirement or OWN}/{outcome.case}"
        yield from (Sighting(outcome, each, exchanges[-1], cause) for each in findings[:1])
    elif requirement in _FATAL:
        yield from (_of_crash(outcome, finding) for finding in findings[:1])
    elif requirement == API_REQUIREMENT:  # the evidence is a difference from the record, not one exchange
        yield from (_of_check(outcome, finding, []) for finding in findings)
    elif outcome.rule and not outcome.broke.startswith(("fuzz.", "perf.")):
        yield from _of_rule(outcome, findings, exchanges)
    else:
        name = _of_fuzzer if outcome.seen_in == FUZZ_CASE else _of_check
        for index, finding in enumerate(findings):
            paired = findings is outcome.findings and len(exchanges) == len(findings)
            yield name(outcome, finding, exchanges[index] if paired else _mentioning(finding, exchanges))


def _of_check(outcome: Outcome, finding: str, exchange: Traffic) -> Sighting:
    requirement = str(outcome.broke)
    answer = "/no-reply" if _NO_REPLY.search(finding) else "/served" * ("a successful result" in finding)
    symptom = re.sub(r"\d[\d.,]*", "*", finding) if requirement.startswith("perf.") else stable(finding)
    check = "" if depends_on_timing(requirement, "") else outcome.case  # any check may lose a race
    seen = Sighting(outcome, finding, exchange, requirement + answer, symptom, check=check)
    return _recognised(seen, requirement, finding)[0]


def _of_rule(outcome: Outcome, findings: list[str], exchanges: list[Traffic]) -> Iterator[Sighting]:
    """The fuzzer makes up names, and which it sends first is chance, so its subjects are not asked for."""
    subjects = outcome.subjects if outcome.seen_in != FUZZ_CASE else []
    exchange = exchanges[0 if outcome.subjects else -1]  # with no subject, what led up to it comes first
    for subject in (subjects or [""]) if findings else ():
        name = subject.partition(" ")[2]
        finding = next((each for each in findings if each.endswith(f"(from {name})")), findings[0])
        label = re.sub(r"mcp[-_]hil.*", "mcp*hil*", stable(subject.removeprefix("tools/call ")))
        seen = Sighting(outcome, finding, exchange, str(outcome.broke), stable(outcome.case), label)
        seen = replace(seen, witness=outcome.subjects_seen_in.get(subject, ""))
        yield _recognised(seen, seen.cause, re.sub(r" \(from .*\)$", "", finding))[0]


def _of_fuzzer(outcome: Outcome, finding: str, exchange: Traffic) -> Sighting:
    """Another seed shows one defect with other input, so only the cause and the tool are asked for."""
    requirement, text = str(outcome.broke), finding.removeprefix(f"{outcome.case}: ")
    cause = f"{requirement}/{outcome.case}"
    if requirement == "fuzz.well-formed-reply" and (inner := _RULE_IN_FUZZ.fullmatch(text)):
        text, cause = inner.groups()
        requirement = cause
    elif requirement == "fuzz.answered":  # what matters is the member, not which odd value it had
        head, oddities = split_label(outcome.case)
        places = ", ".join(sorted({re.sub(r".* in ", "odd ", each) for each in oddities}))
        cause = f"{requirement}/{' with '.join(filter(None, [head, places]))}"
    tool = re.fullmatch(r"(\S+) breaks a character", outcome.case)
    seen = Sighting(outcome, finding, exchange, cause, subject=tool[1] if tool else "")
    return replace(_recognised(seen, requirement, text)[0], symptom="")


def _of_crash(outcome: Outcome, finding: str) -> Sighting:
    requirement, fuzzed = _FATAL[str(outcome.broke)], outcome.seen_in == FUZZ_CASE
    text = finding.removeprefix(f"{outcome.case}: ")
    crash = signature(text, outcome.backtrace)
    if outcome.case == NOT_REPRODUCED and not fuzzed:  # its input has been cleared
        return Sighting(outcome, finding, outcome.traffic, f"{requirement}/{NOT_REPRODUCED}", str(crash))
    exchange = outcome.traffic if fuzzed else _last_delivered(_exchanges(outcome.traffic))
    seen, advice = _recognised(
        Sighting(outcome, finding, exchange, requirement, str(crash)), requirement, text
    )
    kind = input_kind(requirement, exchange, outcome.capabilities)
    if not (crash.is_distinct or crash.damaged):
        seen = replace(seen, wider=kind.wider)
    if advice and advice.damages_memory and (crash.damaged or not crash.frames):
        return replace(seen, symptom="", damaged=True)
    if advice and advice.damages_memory:
        return seen
    if advice and crash.is_distinct:
        return replace(seen, trigger=seen.symptom)
    if advice:
        return replace(seen, subject=last_request(exchange) if advice.by_method else "")
    if crash.is_distinct:
        return replace(seen, cause=f"{requirement}/in {crash.frames[0]}", trigger=_caller(crash))
    if kind.cause:
        return replace(seen, cause=kind.cause)
    if fuzzed:
        return replace(seen, cause=f"{requirement}/{outcome.case}")
    is_named = outcome.rule and outcome.case != outcome.seen_in  # its case is a request that many tests send
    if request := outcome.case.removeprefix(TOOL_CALL) if is_named else last_request(exchange):
        return replace(seen, cause=f"{requirement}/on {request}", check=outcome.case)
    return replace(seen, check=outcome.case, trigger=outcome.case)


def _caller(crash: Signature) -> str:
    """Two functions that hand strlen a null pointer are two defects."""
    return "" if crash.place == crash.frames[0] else crash.place


def _recognised(seen: Sighting, requirement: str, text: str) -> tuple[Sighting, Advice | None]:
    sent = "\n".join(line for label, line in seen.exchange if label in ("sent", "input"))
    received = "\n".join(line for label, line in seen.exchange if label == "received")
    if not (found := recognise(requirement, text, seen.outcome.case, sent, received)):
        return seen, None
    advice, groups = found
    named = replace(
        seen,
        cause="/".join(filter(None, [advice.id, groups.get("kind", "").strip()])),
        symptom=stable(groups["symptom"]) if "symptom" in groups else seen.symptom,
        subject=groups.get("subject", seen.subject),
        check="" if advice.intermittent else seen.check,
    )
    return named, advice


def split_label(label: str) -> tuple[str, set[str]]:
    """The fuzzer's "TOOL with ODDITY, ODDITY" as the tool or method, and the oddities."""
    head, joined, rest = label.partition(" with ")
    if not joined and " " in label:
        head, rest = "", label
    return head, set(filter(None, rest.split(", ")))


def _exchanges(traffic: Traffic) -> list[Traffic]:
    """Never empty. Each starts with what was sent."""
    exchanges: list[Traffic] = [[]]
    for label, text in traffic:
        if label in _OPENS and any(before not in _OPENS for before, _ in exchanges[-1]):
            exchanges.append([])
        exchanges[-1].append((label, text))
    return exchanges


def _mentioning(finding: str, exchanges: list[Traffic]) -> Traffic:
    """Findings mostly start with the name of their tool or method, or quote it."""
    name = (
        quoted[0]
        if (quoted := re.search(r'(?<=^The tool )".*?"', finding))
        else f'"{finding.partition(" ")[0]}"'
    )
    return next((each for each in exchanges if each and name in each[0][1]), exchanges[-1])


def _last_delivered(exchanges: list[Traffic]) -> Traffic:
    """After a crash, a check may go on to connect again."""
    later = re.compile(r'cannot connect|"method":"(initialize|notifications/initialized)"|^HTTP DELETE')
    delivered = (each for each in reversed(exchanges) if not any(later.search(text) for _, text in each))
    return next(delivered, exchanges[0])


def last_request(exchange: Traffic) -> str:
    """The tool or method of the last request, unless it only carried something odd."""
    sent = next((text for label, text in reversed(exchange) if label in ("sent", "input")), "")
    found = re.search(r'"tools/call".*?"name":"([^"]+)"', sent) or re.search(r'"method":"([^"]+)"', sent)
    return found[1] if found and found[1] not in _CARRIERS else ""

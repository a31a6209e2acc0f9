"""A cause as lines of text, as long as there is room for."""

import re
from collections.abc import Sequence

from hil.report.compatibility import STATUS_NAMES
from hil.report.results import Cause, Harm, Results
from hil.text import printable

Row = tuple[str, str]  # a label, and its text

HARM_NAMES: dict[Harm, str] = {
    "crash": "crash",
    "hang": "hang",
    "leak": "leak",
    "security": "security",
    "no-connection": STATUS_NAMES["cannot-connect"],
    "no-tools": STATUS_NAMES["loses-all-tools"],
    "fewer-tools": STATUS_NAMES["loses-tools"],
    "wrong-result": "wrong result",
    "spec": "spec",
}
CHANGE_NAMES = {
    "fixed": "Fixed",
    "partly-fixed": "Fixed in part",
    "not-seen": "Intermittent, and not seen this time",
}
_FIRST_IN_FULL = 2
_MAX_TEXT = 200
_FOLDERS = re.compile(r" at \S*/(?=[^/ ]+/[^/ ]+:\d)")  # all but the last
_MOST = {"found": 2, "exchange": 4, "backtrace": 6, "console": 4}


def owner(cause: Cause, results: Results) -> str:
    """Empty unless an SDK was recognised. Its profile lists no warnings, so theirs stays open."""
    if cause.sdk:
        return cause.sdk
    has_sdk = (
        cause.outcomes and results.devices and results.devices[results.outcomes[cause.outcomes[0]].device].sdk
    )
    return "your code" if has_sdk and cause.status == "failed" else ""


def clause(cause: Cause, results: Results) -> str:
    example = results.outcomes[cause.outcomes[0]]
    return f"{example.broke} ({example.level}, {example.source})" if example.broke else ""


def rows(cause: Cause, results: Results, *, cut: bool) -> list[Row]:
    """All that is said of a cause. With `cut`, only so much of each part as fits on a screen."""

    def some(part: str, lines: Sequence[str], *, last: bool = False) -> list[Row]:
        most = _MOST[part] if cut else len(lines)
        kept = lines[max(len(lines) - most, 0) :] if last else lines[:most]
        return [("" if index else part, shown(text)) for index, text in enumerate(kept)]

    def shown(text: str) -> str:
        return printable(text, _MAX_TEXT) if cut else text

    findings = _beyond_title(cause)
    found = some("found", findings)
    if more := len(findings) - len(found):
        found[-1] = (found[-1][0], f"{found[-1][1]} (and {more} more)")
    is_from_rule = results.outcomes[cause.outcomes[0]].rule and cause.subjects not in ([], ["*"])
    lines = [
        ("effect", cause.effect),
        ("clients", ", ".join(cause.clients)),
        *found,
        ("in", shown(", ".join(cause.subjects)) if is_from_rule else ""),
        *((label, shown(text)) for label, text in cause.exchange[-_MOST["exchange"] if cut else 0 :]),
        *some("backtrace", [_FOLDERS.sub(" at ", frame) for frame in cause.backtrace]),
        *some("console", [line for line in cause.console if line.strip()], last=True),
        ("breaks", clause(cause, results)),
        ("in the SDK", "" if cut else cause.sdk_reason),
        ("fix", cause.hint),
        ("known", cause.reason if cause.reason != cause.title else ""),
        ("rerun", cause.rerun),
        ("curl", "" if cut else cause.curl),
    ]
    return [(label, text) for label, text in lines if text]


def blocks(causes: list[Cause], results: Results, room: int | None) -> list[list[str]]:
    """A title line for each cause, and as much more as `room` lines hold: the worst causes get the most."""
    full = [rows(cause, results, cut=room is not None) for cause in causes]
    chosen: list[list[Row]] = [[] for _ in causes]
    # What the SDK does wrong, its users can seldom mend.
    order = sorted(range(len(causes)), key=lambda i: i > 0 and causes[i].sdk is not None)
    wishes = [
        *((i, full[i]) for i in order[:1]),
        *((i, _brief(causes[i])[:1]) for i in order),
        *((i, full[i]) for i in order[:_FIRST_IN_FULL]),
        *((i, _brief(causes[i])) for i in order),
        *((i, full[i]) for i in order),
    ]
    for index, wish in wishes:
        grows = len(wish) - len(chosen[index])
        if grows > 0 and (room is None or len(causes) + sum(map(len, chosen)) + grows <= room):
            chosen[index] = wish
    return [
        [f"{index:>2}. {heading(cause, results)}", *(f"      {label:<9} {text}" for label, text in lines)]
        for index, (cause, lines) in enumerate(zip(causes, chosen, strict=True), 1)
    ]


def heading(cause: Cause, results: Results) -> str:
    return f"[{HARM_NAMES[cause.harm]}] {cause.title} {facts(cause, results)}".rstrip()


def facts(cause: Cause, results: Results) -> str:
    chips = sorted({results.outcomes[index].chip for index in cause.outcomes})
    listed = ", ".join(filter(None, [*cause.requirements[:3], owner(cause, results), *chips]))
    return listed and f"({listed})"


def _beyond_title(cause: Cause) -> list[str]:
    """The findings, unless there is only one and the title quotes it."""
    is_quoted = len(cause.findings) == 1 and cause.title.endswith(f": {cause.findings[0].removesuffix('.')}")
    return [] if is_quoted else cause.findings


def _brief(cause: Cause) -> list[Row]:
    more = f" (and {len(cause.findings) - 1} more)" if cause.findings[1:] else ""
    lines = [
        ("found", printable(cause.findings[0], _MAX_TEXT) + more if _beyond_title(cause) else ""),
        ("clients", ", ".join(cause.clients)),
        ("fix", cause.hint),
    ]
    return [(label, text) for label, text in lines if text]

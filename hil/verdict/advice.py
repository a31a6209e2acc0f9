"""fixtures/causes: which findings share a cause, how much it harms, and how to fix it."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from hil.data import FIXTURES
from hil.report.results import HARMS, Harm

FOLDER = FIXTURES / "causes"


@dataclass(frozen=True)
class Pattern:
    """Findings that have one cause. The groups `kind`, `subject` and `symptom` of `finding` are read."""

    requirements: list[str]  # globs
    finding: str = ""
    case: str = ""
    sent: str = ""
    received: str = ""

    def search(
        self, requirement: str, finding: str, case: str, sent: str, received: str
    ) -> re.Match[str] | None:
        if not any(fnmatchcase(requirement, glob) for glob in self.requirements):
            return None
        fits = (
            re.search(self.case, case) and re.search(self.sent, sent) and re.search(self.received, received)
        )
        return fits and re.search(self.finding, finding)


@dataclass(frozen=True)
class Advice:
    """What is said about one cause, or about every cause of one requirement."""

    id: str
    title: str
    effect: str
    hint: str  # what to do, in any language
    trap: str = ""  # how it usually comes about, with this or that library
    harm: Harm | None = None  # default: that of its requirement
    intermittent: bool = False  # it depends on timing, so a pass proves nothing and any check may meet it
    damages_memory: bool = False  # where the device then crashes may vary
    by_method: bool = False  # with no backtrace, each method that crashes so is a defect of its own
    inputs: Sequence[str] = ()  # the fuzzer's names for the input behind this crash or hang
    patterns: tuple[Pattern, ...] = ()

    @property
    def fix(self) -> str:
        return f"{self.hint} {self.trap}".rstrip()


def recognise(
    requirement: str, finding: str, case: str, sent: str, received: str
) -> tuple[Advice, dict[str, str]] | None:
    """The first cause that has a pattern for this finding, with the pattern's groups."""
    for advice, pattern in _patterns():
        if match := pattern.search(requirement, finding, case, sent, received):
            return advice, match.groupdict("")
    return None


def advice_for(cause: str) -> Advice | None:
    """That of the cause, or else of the nearest wider one: `a/b/c`, then `a/b`, then `a`."""
    while cause and cause not in all_advice():
        cause = cause.rpartition("/")[0]
    return all_advice().get(cause)


def harm_of(requirement: str) -> Harm:
    harms = _read("harms.toml")
    return next(
        name for name in HARMS if any(fnmatchcase(requirement, g) for g in harms[name]["requirements"])
    )


def depends_on_timing(requirement: str, rule_case: str) -> bool:
    timing = _read("timing.toml")
    listed = any(fnmatchcase(requirement, glob) for glob in timing["requirements"])
    return listed or any(fnmatchcase(rule_case, glob) for glob in timing["rule_cases"])


def effect_of(harm: Harm) -> str:
    return str(_read("harms.toml")[harm]["effect"])


@cache
def all_advice() -> dict[str, Advice]:
    return {
        name: Advice(
            name, **entry | {"patterns": tuple(Pattern(**each) for each in entry.get("patterns", ()))}
        )
        for path in sorted((FOLDER / "advice").glob("*.toml"))
        for name, entry in _read(f"advice/{path.name}").items()
    }


@cache
def _patterns() -> list[tuple[Advice, Pattern]]:
    """Those for any requirement come last."""
    pairs = [(advice, pattern) for advice in all_advice().values() for pattern in advice.patterns]
    return sorted(pairs, key=lambda pair: pair[1].requirements == ["*"])


@cache
def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / name).read_text(encoding="utf-8"))

"""Writes docs/requirements.md: `python -m tests.support.requirements_page`."""

from collections import Counter
from itertools import groupby

from hil.data import ROOT
from hil.wire.requirements import LEVELS, catalogue
from hil.wire.revisions import REVISIONS
from tests.support.suite_index import files_by_requirement

PAGE = ROOT / "docs/requirements.md"
INTRODUCTION = """\
# Requirements and coverage

Generated from `fixtures/requirements/` by `python -m tests.support.requirements_page`. The catalogue and
its levels are model-labelled, from the text of each revision. [Verdicts](verdicts.md) explains the levels.

A *check* is a test of its own, a *rule* watches all tests, and a *covered* requirement fails under another's
id. Each check and rule has a simulator fault (`mcp-hil sim --list-faults`) that makes it fail.
An *excluded* requirement cannot be observed from outside, for the reason given. An entry with no
date holds in every revision, and one with no note is a check.
"""


def coverage(requirement):
    if requirement.excluded:
        return "excluded"
    if requirement.covered_by:
        return "covered"
    return "check" if requirement.id in files_by_requirement() else "rule"


def row(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def entry(requirement):
    first, last = requirement.revisions[0], requirement.revisions[-1]
    span = "" if requirement.revisions == REVISIONS else first if first == last else f"{first}..{last}"
    url = requirement.url_in(last)
    levels = ", then ".join(dict.fromkeys(map(requirement.level_in, requirement.revisions)))
    how = {
        "excluded": f" *Excluded:* {requirement.excluded}",
        "covered": f" *Covered* by `{requirement.covered_by}`.",
        "rule": " *Rule.*",
    }.get(coverage(requirement), "")
    name = f"[`{requirement.id}`]({url})" if url else f"`{requirement.id}`"
    return f"- {name} {', '.join(filter(None, [levels, span]))}: {requirement.text}{how}".replace("<", "&lt;")


def render():
    kinds = ("check", "rule", "covered", "excluded")
    counts = Counter((requirement.level, coverage(requirement)) for requirement in catalogue().values())
    lines = [INTRODUCTION, row("Level", *kinds), row(*["---"] * 5)]
    lines += [row(level, *(counts[level, kind] for kind in kinds)) for level in LEVELS]

    def area(requirement):
        return requirement.id.partition(".")[0]

    for name, requirements in groupby(sorted(catalogue().values(), key=area), area):
        lines += ["", f"## {name}", "", *map(entry, requirements)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")

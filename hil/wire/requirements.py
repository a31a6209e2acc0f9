"""The requirement catalogue in fixtures/requirements."""

import tomllib
from dataclasses import dataclass, field
from functools import cache

from hil.data import FIXTURES
from hil.wire.revisions import OLDEST, REVISIONS

LEVELS = ("MUST", "SHOULD", "INTEROP", "ROBUSTNESS")
FAILING_LEVELS = ("MUST", "ROBUSTNESS")


@dataclass(frozen=True)
class Requirement:
    """One thing that a device has to do, and the clause that says so."""

    id: str
    level: str
    text: str
    since: str = OLDEST
    until: str = REVISIONS[-1]
    link: str = ""
    links: dict[str, str] = field(default_factory=dict)
    levels: dict[str, str] = field(default_factory=dict)
    excluded: str | None = None
    covered_by: str | None = None

    @property
    def revisions(self) -> tuple[str, ...]:
        return tuple(revision for revision in REVISIONS if self.since <= revision <= self.until)

    def level_in(self, revision: str) -> str:
        return self.levels.get(revision, self.level)

    def source_in(self, revision: str) -> str:
        """Where the clause is, as a failure cites it."""
        link = self.links.get(revision, self.link)
        if not link:
            return "no clause"
        return link if "://" in link else f"{revision} {link}"

    def url_in(self, revision: str) -> str:
        link = self.links.get(revision, self.link)
        if not link or "://" in link:
            return link
        return f"https://modelcontextprotocol.io/specification/{revision}/{link}"


@cache
def catalogue() -> dict[str, Requirement]:
    return {
        requirement_id: Requirement(requirement_id, **entry)
        for path in sorted((FIXTURES / "requirements").glob("*.toml"))
        for requirement_id, entry in tomllib.loads(path.read_text(encoding="utf-8")).items()
    }

"""fixtures/clients: real MCP clients and model APIs, how they begin, and what they refuse."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

from hil.data import FIXTURES
from hil.text import printable

OPENING = "compat.opening"
# In the data of an outcome: requirements, each with a finding, that were seen broken while connecting.
REMARKS = "seen_in_opening"

Sources = dict[str, str]  # each public report, with its date


@dataclass(frozen=True)
class Client:
    """One row of the compatibility table."""

    id: str
    name: str
    aliases: list[str] = field(default_factory=list)
    built_on: str | None = None
    tested_with: str | None = None  # the version with which the project's tests confirm its rules


@dataclass(frozen=True)
class ClientRule:
    """Findings that stand in the way of some clients. rules.toml explains the fields."""

    requirements: list[str]
    clients: list[str]
    effect: Literal["cannot-connect", "loses-all-tools", "loses-tools", "impaired"]
    sources: Sources
    finding: str = ""
    limit: float | None = None
    in_opening: bool = False
    not_for: list[str] = field(default_factory=list)

    @cached_property
    def affected(self) -> list[str]:
        return [name for name in _with_dependents(self.clients) if name not in self.not_for]

    def matches(self, requirement: str, finding: str) -> bool:
        found = requirement in self.requirements and re.search(self.finding, finding)
        return bool(found and (self.limit is None or float(found[1]) > self.limit))


@dataclass(frozen=True)
class Opening:
    """How one kind of client begins."""

    name: str
    clients: list[str]
    sources: Sources
    revision: str
    habits: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    capabilities: dict[str, Any] = field(default_factory=dict)
    info: dict[str, str] = field(default_factory=dict)

    @property
    def affected(self) -> list[str]:
        return _with_dependents(self.clients)


@cache
def clients() -> dict[str, Client]:
    return {name: Client(name, **entry) for name, entry in _load("clients").items()}


@cache
def openings() -> list[Opening]:
    return [Opening(name, **entry) for name, entry in _load("openings").items()]


@cache
def client_rules() -> list[ClientRule]:
    """The findings of the opening check name the openings that they stop, so each opening is a rule too."""
    return [ClientRule(**entry) for entry in _load("rules")["rules"]] + [
        ClientRule(
            [OPENING], each.clients, "cannot-connect", each.sources, f"It stops .*{re.escape(each.name)}"
        )
        for each in openings()
    ]


def lowest_limit(requirement: str) -> float:
    return min(rule.limit for rule in client_rules() if requirement in rule.requirements and rule.limit)


def find_client(text: str) -> str:
    """The id of the client that a user means. Raises ValueError if there is none."""
    for client in clients().values():
        if _plain(text) in map(_plain, (client.id, client.name, *client.aliases)):
            return client.id
    close = [name for name in clients() if _plain(text) and name.startswith(_plain(text))]
    advice = f"Did you mean {' or '.join(close)}?" if close else f"Use one of: {', '.join(clients())}."
    raise ValueError(f"'{printable(text, 80)}' is not a known client. {advice}")


def source_url(source: str) -> str:
    if "://" in source:
        return source
    return "https://github.com/" + source.replace("#", "/issues/").replace("@", "/tree/")


def _with_dependents(ids: list[str]) -> list[str]:
    return [client.id for client in clients().values() if client.id in ids or client.built_on in ids]


def _plain(name: str) -> str:
    return re.sub(r"[\s._-]", "", name.casefold())


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads((FIXTURES / "clients" / f"{name}.toml").read_text(encoding="utf-8"))

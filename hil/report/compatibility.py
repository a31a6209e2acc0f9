"""The compatibility table: for each real client or model API, what stands in its way."""

from collections.abc import Iterator
from typing import Literal, get_args

from pydantic import BaseModel, Field

from hil.text import printable

Effect = Literal["cannot-connect", "loses-all-tools", "loses-tools", "impaired"]
ClientStatus = Literal[Effect, "unchecked", "no-known-obstacle"]
CLIENT_STATUSES: tuple[ClientStatus, ...] = get_args(ClientStatus)  # worst first

STATUS_NAMES: dict[ClientStatus, str] = {
    "cannot-connect": "cannot connect",
    "loses-all-tools": "loses every tool",
    "loses-tools": "loses some tools",
    "impaired": "may have trouble",
    "unchecked": "not fully checked",
    "no-known-obstacle": "no known obstacle",
}
_FEW = 2


class Source(BaseModel):
    """A public report."""

    name: str
    url: str
    date: str


class Obstacle(BaseModel):
    """The findings of one requirement that have one effect on a client."""

    requirement: str
    effect: Effect
    findings: list[str] = Field(default_factory=list)
    tools: list[str] = Field(default_factory=list)  # that the findings are about
    fix: str = ""
    sources: list[Source] = Field(default_factory=list)

    @property
    def verdict(self) -> str:
        return STATUS_NAMES[self.effect]

    @property
    def example(self) -> str:
        more = max(len(self.findings), len(self.tools)) - 1
        return self.findings[0] + (f" (and {more} more)" if more else "")


class ClientResult(BaseModel):
    """One row."""

    id: str
    name: str
    status: ClientStatus
    obstacles: list[Obstacle] = Field(default_factory=list)  # worst first
    unchecked: list[str] = Field(default_factory=list)  # requirements behind the row that got no verdict
    why_unchecked: str = ""

    @property
    def verdict(self) -> str:
        return STATUS_NAMES[self.status]

    @property
    def why(self) -> str:
        """In a few words."""
        worst = [each for each in self.obstacles if each.effect == self.status]
        text = ", ".join(each.requirement for each in worst)
        if self.status == "loses-tools" and (tools := [tool for each in worst for tool in each.tools]):
            text += f": {_few(tools)}"
        return text or self.why_unchecked


class Compatibility(BaseModel):
    """The table. `basis` says where its rules come from, and which clients really ran."""

    basis: str
    clients: list[ClientResult]

    @property
    def is_blank(self) -> bool:
        return all(client.status == "unchecked" for client in self.clients)


def _few(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_FEW]) + (f" and {len(names) - _FEW} more" if names[_FEW:] else "")


def table_lines(table: Compatibility, *, verbose: bool) -> Iterator[str]:
    """One line for each verdict, unless `verbose`."""
    if table.is_blank:
        yield f"Clients: not checked, as {table.clients[0].why_unchecked}."
        return
    yield "Clients, by rules from public reports (none of them ran here):"
    for status, verdict in STATUS_NAMES.items():
        by_reason: dict[str, list[str]] = {}
        for client in table.clients:
            if client.status == status:
                by_reason.setdefault(printable(client.why, 160), []).append(client.name)
        groups = [", ".join(names) + (why and f" ({why})") for why, names in by_reason.items()]
        if groups:
            yield f"  {verdict + ':':<19}{'; '.join(groups)}"
    for client in table.clients if verbose else ():
        for obstacle in client.obstacles:
            yield f"    {client.name}, {obstacle.verdict}: {obstacle.example}"

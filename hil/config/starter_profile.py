"""The commented profile that `mcp-hil init` writes."""

import glob
import textwrap
from collections.abc import Iterator

import tomlkit
from pydantic import BaseModel

from hil.api.snapshot import Items
from hil.client.tool_policy import looks_destructive
from hil.config.profile import FORMAT
from hil.text import printable
from hil.wire.jsonrpc import Json, dig


class Heap(BaseModel):
    """A figure for the free heap, and where it was seen."""

    free: int
    tool: str | None = None
    member: str = ""
    console: str = ""
    repeats: bool = True


class Survey(BaseModel):
    """What was found out about a device."""

    endpoints: dict[str, str]
    sockets: int | None
    sessions: int | None
    heap: Heap | None
    tools: Items
    allowed: list[str]


def starter_profile(survey: Survey, server: str | None, sdk: str | None) -> str:
    sections = [
        [f"format = {FORMAT}", f"description = {_quoted(printable(server or 'MCP firmware'))}", *_sdk(sdk)],
        _tools(survey),
        _few_calls(),
        _endpoints(survey),
        _limits(survey),
        _heap(survey.heap),
    ]
    return "\n\n".join("\n".join(section) for section in sections) + "\n"


def _sdk(sdk: str | None) -> Iterator[str]:
    if sdk:
        yield f"# SDK: {sdk}. Reports tell its known defects from yours."
    else:
        yield "# SDK: none was recognised."


def _tools(survey: Survey) -> Iterator[str]:
    """The device's text goes into comments, so each piece is made one printable line first."""
    withheld = [name for name, tool in survey.tools.items() if looks_destructive({"name": name, **tool})]
    yield "# Remove the # before each tool that is safe to call thousands of times, with any arguments."
    yield "allow_tools = ["
    for name, tool in survey.tools.items():
        if name not in withheld:
            read_only = dig(tool, "annotations", "readOnlyHint") is True
            yield from _comment(_description(tool) + " (Read-only, so called anyway.)" * read_only, "    ")
            is_on = name in survey.allowed and not read_only
            yield f"    {'' if is_on else '# '}{_quoted(glob.escape(name))},"
    yield "]"
    if withheld:
        yield "# Left out, as they look destructive:"
    for name in withheld:
        yield from _comment(f"- {printable(name, 128)}: {_description(survey.tools[name])}")


def _few_calls() -> Iterator[str]:
    yield "# Tools that get a few valid calls only, and no fuzzing or timing: a relay, a flash write."
    yield "allow_few_calls = []"


def _endpoints(survey: Survey) -> Iterator[str]:
    yield "[endpoints]"
    yield from (f"{name} = {_quoted(address)}" for name, address in survey.endpoints.items())


def _limits(survey: Survey) -> Iterator[str]:
    yield "[limits]"
    for key, found, usual, what in (
        ("sockets", survey.sockets, 7, "connections"),
        ("sessions", survey.sessions, 64, "sessions"),
    ):
        yield (
            f"{key} = {found}  # {what} at once, as found"
            if found
            else f"# {key} = {usual}  # {what} at once, if you know; only a few were tried"
        )
    yield "# request_bytes = 4096  # the largest request that the firmware is meant to take"


def _heap(heap: Heap | None) -> Iterator[str]:
    if heap is None:
        yield "# Neither the console nor an allowed tool told the free heap. Leak checks need it, as in:"
        yield from ("# [perf.heap]", '# tool = "system_info"', '# free = "free_heap"')
        return
    source = {"tool": heap.tool, "free": heap.member} if heap.tool else {"console": heap.console}
    yield f"# Leak checks read the free heap here. It was {heap.free} bytes."
    if not heap.repeats:
        yield "# That line was printed only once. Use it if the firmware repeats it:"
    for line in ("[perf.heap]", *(f"{key} = {_quoted(value)}" for key, value in source.items())):
        yield line if heap.repeats else f"# {line}"


def _description(tool: Json) -> str:
    return printable(" ".join(str(tool.get("description") or "No description.").split()), 300)


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, 108, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}#   ")


def _quoted(text: str) -> str:
    return tomlkit.string(text).as_string()

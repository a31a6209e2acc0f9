"""Text that one tool takes, and that another tool or a resource gives back."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hil.arguments.json_schema import schema_of
from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.client.tool_policy import is_marked_read_only
from hil.device.context import CheckContext
from hil.errors import SkipCheck, Violation
from hil.plugin import requirement
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.reading import read_listed
from suites.support.checks import expect_none, requires, some
from suites.support.tool_effect import Effect
from suites.support.tool_survey import SLOW_S, effects

# Last, since a device may keep the text.
pytestmark = [pytest.mark.conformance, pytest.mark.mcp_may_kill, requires("tools")]

UTF8 = "jsonrpc.utf8"
MAX_WRITERS, MAX_READERS = 3, 4
_PLACEHOLDER = "mcp-hil-text"
_READS = re.compile(r"get|read|status|info|list", re.I)
# Wherever a buffer of up to 128 bytes ends, that is inside a character of one of the first two.
TEXTS = {
    "long text that is not ASCII": ("é" * 65).encode(),
    "such text, one byte further on": ("a" + "é" * 65).encode(),
    "bytes that are not UTF-8": b"a\xff\xfe",
}

Read = tuple[str, Json]  # a method and its params


@requirement(UTF8)
def test_stored_text_comes_back_as_utf8(mcp_context: CheckContext) -> None:
    usable = [each for each in effects(mcp_context) if each.succeeded and each.seconds < SLOW_S]
    usable = [each for each in usable if not (each.failure or any("id" in sent for sent in each.messages))]
    writers = [each for each in usable if _free_text(each) and not _only_reads(each)][:MAX_WRITERS]
    some(writers, "no allowed tool takes free text: allow one that does")
    reads = some(_reads(mcp_context, usable), "no allowed tool or resource could give text back")
    expect_none(_findings(mcp_context.connect(), writers, reads))


def _findings(mcp: ClientSession, writers: list[Effect], reads: list[Read]) -> Iterator[Finding]:
    reads = [read for read in reads if _spoiled(mcp, *read) is None]
    for writer in writers:
        spoiled = None
        for what, text in TEXTS.items():
            arguments = writer.arguments | dict.fromkeys(_free_text(writer), _PLACEHOLDER)
            call = jsonrpc.request(next_id(), "tools/call", {"name": writer.name, "arguments": arguments})
            with mcp.transcript.only():  # what it echoes at once has a check of its own
                written = mcp.probe(mcp.encode(call).replace(_PLACEHOLDER.encode(), text))
            if written.refused or not written.replies or written.replies[0].refused:
                continue
            if spoiled := next(filter(None, (_spoiled(mcp, *read) for read in reads)), None):
                finding = f"After {writer.name} took {what}, a later reply is not UTF-8."
                yield Finding(finding, _as_earlier(written), spoiled)
                break
        plain = dict.fromkeys(_free_text(writer), "a") | writer.arguments
        with mcp.transcript.only():
            mcp.call_tool(writer.name, plain)
        reads = [read for read in reads if not spoiled or _spoiled(mcp, *read) is None]


def _spoiled(mcp: ClientSession, method: str, params: Json) -> Sent | None:
    """The request, if its reply is not UTF-8. That is this check's to report, and not the rule's."""
    before = mcp.dispatcher.not_utf8
    with mcp.transcript.only(), contextlib.suppress(Violation):
        mcp.request(method, params)
    return mcp.history[-1] if mcp.dispatcher.not_utf8 > before else None


def _as_earlier(sent: Sent) -> object:
    """A source that is shown as the start of the next one's exchange."""
    return SimpleNamespace(traffic=[replace(sent.traffic[0], label="earlier")])


def _reads(context: CheckContext, usable: list[Effect]) -> list[Read]:
    tools = [each for each in usable if _only_reads(each)][:MAX_READERS]
    reads: list[Read] = [("tools/call", {"name": each.name, "arguments": each.arguments}) for each in tools]
    with contextlib.suppress(Violation, SkipCheck):
        uris = [each["uri"] for each, reply in read_listed(context) if not reply.is_error][:MAX_READERS]
        reads += [("resources/read", {"uri": uri}) for uri in uris]
    return reads


def _only_reads(effect: Effect) -> bool:
    is_marked = is_marked_read_only(effect.tool)
    return is_marked or bool(_READS.search(effect.name) and not effect.arguments)


def _free_text(effect: Effect) -> list[str]:
    """The arguments that may hold any string."""
    properties = dig(effect.tool, "inputSchema", "properties")
    return [
        name
        for name, schema in (properties.items() if isinstance(properties, dict) else ())
        if dig(schema, "type") == "string" and "format" not in schema and schema_of(schema).accepts("é")
    ]

"""Listing and reading resources."""

import contextlib
import re
from datetime import datetime

import pytest
from rfc3986_validator import validate_rfc3986

from hil.client.finding import Finding
from hil.client.reply import Reply, objects
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import Blocked, CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS, Json, dig
from suites.protocol.server.support.media import MIME_TYPE
from suites.protocol.server.support.offerings import expect_replies, sharing_a_name, undeclared_items
from suites.protocol.server.support.reading import (
    WEB,
    attempted_reads,
    contents,
    read_listed,
    require_a_reply_to_a_read,
    templates_if_listed,
)
from suites.support.checks import expect_none, requires, some
from suites.support.tool_survey import effects, messages_seen

pytestmark = pytest.mark.conformance

NOT_FOUND = -32002
NONE_SERVED = "the device lists no resource that it serves itself"
BINARY_TYPE = re.compile(r"image/(png|jpeg|gif|webp|bmp)|audio/(wav|mpeg|ogg|opus|aac|flac)|video/mp4")
BAD_URIS: dict[str, Json] = {
    "missing": {},
    "null": {"uri": None},
    "number": {"uri": 7},
    "array": {"uri": ["mcp-hil://a"]},
    "empty": {"uri": ""},
    "no-uri": {"uri": "not a uri %zz"},
}


@pytest.fixture
def reads(mcp_context: CheckContext) -> list[tuple[Json, Reply]]:
    """Those that gave a result."""
    attempts = some(attempted_reads(mcp_context), NONE_SERVED)
    if not (found := [(each, reply) for each, reply in read_listed(mcp_context) if not reply.is_error]):
        expect_replies(mcp_context, [sent for _, sent in attempts], [])
        raise CheckPrevented(blocked_by="resources.read")
    return found


@requirement("resources.capability")
def test_resources_are_declared(mcp: ClientSession) -> None:
    listed = undeclared_items(mcp, "resources/list")
    assert not listed, "Resources are listed, but the capability is not declared."


@requirement("resources.list")
@requires("resources")
def test_list_is_answered(mcp: ClientSession) -> None:
    mcp.resources()
    reply = mcp.request("resources/list", {})
    assert not reply.is_error, f"resources/list with empty params got {reply.summary}."


@requirement("resources.unique-uris")
@requires("resources")
def test_uris_are_unique(mcp: ClientSession) -> None:
    pairs = sharing_a_name(mcp, "resources/list")
    expect_none(Finding(f"{one.get('uri')} is listed more than once.", one, other) for one, other in pairs)


@requirement("resources.read")
def test_listed_resources_can_be_read(mcp_context: CheckContext) -> None:
    attempts = some(attempted_reads(mcp_context), NONE_SERVED)
    findings = (
        Finding(f"Reading {resource['uri']} got {reply.summary if reply.is_error else 'no contents'}.", reply)
        for resource, reply in read_listed(mcp_context)
        if reply.is_error
        or (reply.result.get("contents") == [] and resource.get("mimeType") != "inode/directory")
    )
    expect_replies(mcp_context, [sent for _, sent in attempts], findings)


@requirement("resources.read-matches")
def test_contents_are_those_asked_for(reads: list[tuple[Json, Reply]]) -> None:
    findings = []
    for resource, reply in reads:
        uri, items = resource["uri"], contents(reply)
        if len(items) != 1 or not isinstance(returned := items[0].get("uri"), str):
            continue
        listed_type, read_type = _essence(resource), _essence(items[0])
        if not returned.startswith(uri.rstrip("/")) and listed_type != "inode/directory":
            findings.append(Finding(f"Reading {uri} gave contents with another URI.", reply))
        elif returned == uri and listed_type and read_type and listed_type != read_type:
            findings.append(Finding(f"{uri} is listed as {listed_type}, but read as {read_type}.", reply))
    expect_none(findings)


@requirement("resources.text-or-blob")
def test_contents_are_text_or_blob(reads: list[tuple[Json, Reply]]) -> None:
    findings = []
    for resource, reply in reads:
        for item in contents(reply):
            if "text" in item and "blob" in item:
                findings.append(Finding(f"{resource['uri']} comes with both text and blob.", reply))
            elif "text" in item and BINARY_TYPE.fullmatch(_essence(item)):
                findings.append(Finding(f"{resource['uri']} is {_essence(item)}, but comes as text.", reply))
    expect_none(findings)


@requirement("resources.uri-syntax")
@requires("resources")
def test_uris_are_well_formed(mcp: ClientSession, mcp_context: CheckContext) -> None:
    places = {"resources/list": mcp.resources(), "resources/read": _all_contents(mcp_context)}
    with contextlib.suppress(SkipCheck, Blocked):
        updates = messages_seen(mcp_context, "notifications/resources/updated")
        places["an update"] = [update.get("params", {}) for update in updates]
        replies = [effect.reply.message for effect in effects(mcp_context) if effect.reply]
        blocks = [block for reply in replies for block in objects(dig(reply, "result", "content"))]
        places["a tool result"] = [block.get("resource", block) for block in blocks]
    first_seen = {
        str(dig(item, "uri")): (place, item)
        for place in reversed(places)
        for item in _with_uri(places[place])
    }
    expect_none(
        Finding(f"{uri!r} in {place} is not a URI.", item)
        for uri, (place, item) in first_seen.items()
        if not validate_rfc3986(uri)
    )


@requirement("resources.mime-type")
@requires("resources")
def test_mime_types_are_well_formed(mcp: ClientSession, mcp_context: CheckContext) -> None:
    items = [*mcp.resources(), *templates_if_listed(mcp), *_all_contents(mcp_context)]
    expect_none(
        Finding(f"{_address(item)} has the MIME type {item['mimeType']!r}.", item)
        for item in items
        if isinstance(item.get("mimeType"), str) and not MIME_TYPE.fullmatch(item["mimeType"])
    )


@requirement("resources.last-modified")
@requires("resources")
def test_last_modified_is_a_timestamp(mcp: ClientSession) -> None:
    findings = []
    for item in [*mcp.resources(), *templates_if_listed(mcp)]:
        if isinstance(stamp := dig(item, "annotations", "lastModified"), str):
            try:
                datetime.fromisoformat(stamp)
            except ValueError:
                findings.append(Finding(f"The lastModified of {_address(item)} is not in ISO 8601.", item))
    expect_none(findings)


@requirement("resources.validate-uri")
@pytest.mark.parametrize("params", BAD_URIS.values(), ids=BAD_URIS)
@requires("resources")
@pytest.mark.mcp_may_kill
def test_read_of_a_bad_uri_is_refused(mcp: ClientSession, mcp_context: CheckContext, params: Json) -> None:
    sent = mcp.settle(mcp.start("resources/read", params))
    if not (sent.replies or sent.refused) and mcp_context.device.health.answers(mcp_context.transport):
        require_a_reply_to_a_read(mcp_context)
    assert sent.refused, f"resources/read with a bad uri got {sent.summary}."


@requirement("resources.validate-uri")
@pytest.mark.parametrize("method", ["subscribe", "unsubscribe"])
@pytest.mark.parametrize("case", ["missing", "number"])
@pytest.mark.mcp_may_kill
def test_subscription_to_no_uri_is_refused(mcp_context: CheckContext, method: str, case: str) -> None:
    mcp_context.require_handshake()
    mcp_context.require("resources", "subscribe")
    mcp = mcp_context.connect()
    sent = mcp.settle(mcp.start(f"resources/{method}", BAD_URIS[case]))
    assert sent.refused, f"resources/{method} with a bad uri got {sent.summary}."


@requirement("resources.not-found")
@requires("resources")
def test_unknown_resource_is_not_found(mcp: ClientSession) -> None:
    listed = [resource["uri"] for resource in mcp.resources()]
    stems = tuple(template["uriTemplate"].partition("{")[0] for template in templates_if_listed(mcp))
    unknown = {"an unknown URI": "mcp-hil://no/such/resource"}
    if known := next((uri for uri in listed if uri[-2:].isalpha() and not uri.startswith(WEB)), None):
        unknown["a listed URI with more after it"] = f"{known}-mcp-hil"
        unknown["a listed URI cut short"] = known[:-1]
    cases: dict[str, str] = {}
    for case, uri in unknown.items():
        if uri not in listed and (uri.startswith("mcp-hil:") or not uri.startswith(stems)):
            reply = mcp.request("resources/read", {"uri": uri})
            if reply.error_code != (INVALID_PARAMS if mcp.stateless else NOT_FOUND):
                cases.setdefault(reply.summary, Finding(f"Reading {case} got {reply.summary}.", reply))
    expect_none(cases.values())


def _all_contents(context: CheckContext) -> list[Json]:
    return [item for _, reply in read_listed(context) for item in contents(reply)]


def _with_uri(items: list[Json]) -> list[Json]:
    return [item for item in items if isinstance(dig(item, "uri"), str)]


def _address(item: Json) -> object:
    return item.get("uri", item.get("uriTemplate"))


def _essence(item: Json) -> str:
    """The MIME type without its parameters, or nothing if there is no proper one."""
    mime_type = str(item.get("mimeType"))
    return mime_type.partition(";")[0].strip().lower() if MIME_TYPE.fullmatch(mime_type) else ""

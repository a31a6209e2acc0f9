"""Prompts."""

from dataclasses import dataclass

import pytest
from rfc3986_validator import validate_rfc3986

from hil.arguments.reserved_hosts import stand_ins
from hil.client.finding import Finding
from hil.client.reply import Sent, objects
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.plugin import requirement
from hil.wire.jsonrpc import METHOD_NOT_FOUND, Json, dig
from suites.protocol.server.support.media import is_mime_type, mime_findings
from suites.protocol.server.support.offerings import (
    ask_each,
    expect_replies,
    sharing_a_name,
    success,
    unannounced_changes,
    undeclared_items,
    unless_invalid_params,
    wants_more,
)
from suites.protocol.server.support.prompting import (
    NO_SUCH_PROMPT,
    argument_names,
    get_prompt,
    injections,
    likely_arguments,
)
from suites.support.checks import expect_none, requires, some
from suites.support.full_client import full_client

pytestmark = pytest.mark.conformance

MAX_PROMPTS = 32
NOT_STRINGS = {"a number": 7, "an object": {"mcp-hil": []}}


@dataclass
class Fetched:
    """A listed prompt, and the request for it."""

    prompt: Json
    name: str
    arguments: Json
    sent: Sent

    @property
    def answered(self) -> bool:
        """The control for other requests for it."""
        return (
            bool(self.sent.replies) and dig(self.sent.replies[0].message, "error", "code") != METHOD_NOT_FOUND
        )


@requirement("prompts.capability")
def test_prompts_are_declared(mcp: ClientSession) -> None:
    assert not undeclared_items(mcp, "prompts/list"), "It lists prompts, but does not declare the capability."


@requirement("prompts.list")
@requires("prompts")
def test_prompts_are_listed(mcp: ClientSession) -> None:
    reply = mcp.request("prompts/list")
    assert not reply.is_error, f"prompts/list got {reply.summary}."


@requirement("prompts.unique-names")
@requires("prompts")
def test_prompt_names_are_unique(mcp: ClientSession) -> None:
    pairs = sharing_a_name(mcp, "prompts/list")
    expect_none(Finding(f"Two prompts are named {one.get('name')}.", one, other) for one, other in pairs)


@requirement("prompts.get")
def test_listed_prompts_can_be_fetched(mcp_context: CheckContext) -> None:
    fetched = mcp_context.once(_fetch_all)
    findings = (
        Finding(f"The listed prompt {each.name} got {each.sent.summary}.", each.sent)
        for each in fetched
        if each.sent.refused and not any(map(wants_more, each.sent.replies))
        if not each.arguments or any(reply.error_code == METHOD_NOT_FOUND for reply in each.sent.replies)
    )
    expect_replies(mcp_context, [each.sent for each in fetched if not each.sent.refused], findings)


@requirement("prompts.unknown-prompt")
@requires("prompts")
def test_unknown_prompt_is_refused(mcp: ClientSession) -> None:
    expect_none(unless_invalid_params(get_prompt(mcp, NO_SUCH_PROMPT, {}), "A prompt that does not exist"))


@requirement("prompts.missing-argument")
@requires("prompts")
def test_missing_prompt_argument_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    needy = [each for each in mcp_context.once(_fetch_all) if each.arguments and each.answered]
    findings: list[str] = []
    for each in some(needy, "no prompt requires an argument"):
        tries = {name: {k: v for k, v in each.arguments.items() if k != name} for name in each.arguments}
        for what, arguments in [*tries.items(), ("the arguments member", None)]:
            findings += unless_invalid_params(
                get_prompt(mcp, each.name, arguments), f"{each.name} without {what}"
            )
    expect_none(findings)


@requirement("prompts.validate-arguments")
@requires("prompts")
@pytest.mark.mcp_may_kill
def test_prompt_argument_of_another_type_is_refused(mcp: ClientSession, mcp_context: CheckContext) -> None:
    expect_none(
        f"The prompt {each.name} accepted {name} as {what}."
        for each, name in _arguments(mcp_context)
        for what, value in NOT_STRINGS.items()
        if success(get_prompt(mcp, each.name, each.arguments | {name: value}))
    )


@requirement("prompts.injection")
@requires("prompts")
def test_prompt_argument_stays_text(mcp: ClientSession, mcp_context: CheckContext) -> None:
    expect_none(
        finding
        for each, name in _arguments(mcp_context)
        for finding in injections(mcp, each.name, each.arguments, name)
    )


@requirement("prompts.media-mime-type")
def test_media_in_prompts_have_a_mime_type(mcp_context: CheckContext) -> None:
    expect_none(mime_findings(_blocks(mcp_context, "image", "audio")))


@requirement("prompts.embedded-identified")
def test_resources_in_prompts_are_identified(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"A resource embedded in {name} has no valid {member}.", block)
        for name, block in _blocks(mcp_context, "resource")
        for member, is_valid in (("uri", validate_rfc3986), ("mimeType", is_mime_type))
        if not is_valid(str(dig(block, "resource", member)))
    )


@requirement("prompts.list-changed")
@requires("prompts")
def test_changed_prompt_list_is_announced(mcp: ClientSession, mcp_context: CheckContext) -> None:
    expect_none(unannounced_changes(mcp_context, mcp, "prompts/list"))


def _fetch_all(context: CheckContext) -> list[Fetched]:
    def connect() -> ClientSession:
        return full_client(context) if context.stateless else context.connect()  # a prompt may ask for input

    context.require("prompts")
    mcp = connect()
    prompts = some(mcp.prompts(), "the device lists no prompts")[:MAX_PROMPTS]
    likely = [(prompt, likely_arguments(mcp, prompt)) for prompt in prompts]
    context.release(mcp)
    params = [{"name": prompt["name"]} | ({"arguments": given} if given else {}) for prompt, given in likely]
    return [
        Fetched(prompt, prompt["name"], given, sent)
        for (prompt, given), sent in zip(
            likely, ask_each(context, connect, "prompts/get", params), strict=True
        )
    ]


def _arguments(context: CheckContext) -> list[tuple[Fetched, str]]:
    """Those that any value may be tried for, which leaves out hosts and URLs."""
    pairs = [
        (each, name)
        for each in context.once(_fetch_all)
        if each.answered
        for name in argument_names(each.prompt)
    ]
    return some([pair for pair in pairs if not stand_ins(pair[1], {})], "no prompt declares an argument")


def _blocks(context: CheckContext, *types: str) -> list[tuple[str, Json]]:
    blocks = [
        (each.name, message["content"])
        for each in context.once(_fetch_all)
        if (reply := success(each.sent))
        for message in objects(reply.result.get("messages"))
        if dig(message, "content", "type") in types
    ]
    return some(blocks, f"no prompt holds a block of type {' or '.join(types)}")

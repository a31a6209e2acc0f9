"""Completion of prompt arguments and template variables."""

import re

import pytest

from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import METHOD_NOT_FOUND, Json, dig, is_integer
from suites.protocol.server.support.offerings import ask, require_declarations, success, unless_invalid_params
from suites.protocol.server.support.prompting import NO_SUCH_PROMPT, argument_names, completion_params
from suites.protocol.server.support.reading import templates_if_listed
from suites.support.checks import expect, expect_none, some

pytestmark = pytest.mark.conformance

MAX_TARGETS = 32
MAX_VALUES = 100
UNKNOWN_PROMPT = completion_params({"type": "ref/prompt", "name": NO_SUCH_PROMPT}, "a")


@requirement("completion.capability")
def test_completion_is_declared(mcp: ClientSession, mcp_context: CheckContext) -> None:
    require_declarations(mcp_context)
    if not mcp.declares("completions"):
        suggesting = [each for each in _completions(mcp_context).values() if each["values"]]
        expect(
            not suggesting,
            "It suggests values, but initialize does not declare completions.",
            *suggesting[:1],
        )


@requirement("completion.unsupported")
def test_undeclared_completion_is_not_found(mcp: ClientSession, mcp_context: CheckContext) -> None:
    if mcp.declares("completions") or any(dig(each, "values") for each in _completions(mcp_context).values()):
        raise SkipCheck("the device offers completion")
    sent = _complete(mcp, next(iter(_targets(mcp).values()), UNKNOWN_PROMPT))
    assert _not_found(sent), f"Without the capability, completion/complete got {sent.summary}, not -32601."


@requirement("completion.complete")
def test_listed_arguments_can_be_completed(mcp: ClientSession, mcp_context: CheckContext) -> None:
    _require_completion(mcp)
    outcomes = some([*mcp_context.once(_complete_all).items()], "no prompt or template declares an argument")
    expect_none(
        Finding(f"Completing {what} got {sent.summary}.", sent) for what, sent in outcomes if sent.refused
    )


@requirement("completion.at-most-100")
def test_completion_is_short(mcp_context: CheckContext) -> None:
    expect_none(
        Finding(f"Completing {what} gave more than {MAX_VALUES} values.", completion)
        for what, completion in some([*_completions(mcp_context).items()], "the device completes nothing")
        if len(completion["values"]) > MAX_VALUES
    )


@requirement("completion.total")
def test_completion_counts_agree(mcp_context: CheckContext) -> None:
    counted = [pair for pair in _completions(mcp_context).items() if is_integer(pair[1].get("total"))]
    findings = []
    for what, completion in some(counted, "no completion has a total"):
        withheld = completion["total"] - len(completion["values"])
        if withheld < 0:
            findings.append(Finding(f"Completing {what} gave more values than its total.", completion))
        elif completion.get("hasMore") is (withheld == 0):
            findings.append(
                Finding(f"Completing {what} gave a hasMore that contradicts its total.", completion)
            )
    expect_none(findings)


@requirement("completion.unknown-prompt")
def test_completing_for_an_unknown_prompt_is_refused(mcp: ClientSession) -> None:
    _require_completion(mcp)
    expect_none(unless_invalid_params(_complete(mcp, UNKNOWN_PROMPT), "Completing for an unknown prompt"))


@requirement("completion.missing-argument")
@pytest.mark.mcp_may_kill
def test_incomplete_completion_request_is_refused(mcp: ClientSession) -> None:
    valid = _valid_request(mcp)
    tries = {
        "ref": {"argument": valid["argument"]},
        "argument": {"ref": valid["ref"]},
        "argument.name": valid | {"argument": {"value": ""}},
        "argument.value": valid | {"argument": {"name": valid["argument"]["name"]}},
    }
    expect_none(
        finding
        for what, params in tries.items()
        for finding in unless_invalid_params(_complete(mcp, params), f"completion/complete without {what}")
    )


@requirement("completion.validate-input")
@pytest.mark.mcp_may_kill
def test_malformed_completion_request_is_refused(mcp: ClientSession) -> None:
    valid = _valid_request(mcp)
    tries = {
        "a string for ref": valid | {"ref": "mcp-hil"},
        "an unknown ref.type": valid | {"ref": valid["ref"] | {"type": "ref/mcp-hil"}},
        "a string for argument": valid | {"argument": "mcp-hil"},
        "a number for argument.name": valid | {"argument": {"name": 7, "value": ""}},
        "an array for argument.value": completion_params(valid["ref"], valid["argument"]["name"], [7]),
    }
    expect_none(
        f"completion/complete accepted {what}."
        for what, params in tries.items()
        if success(_complete(mcp, params))
    )


def _complete(mcp: ClientSession, params: Json) -> Sent:
    return ask(mcp, "completion/complete", params, "A completion request")


def _not_found(sent: Sent) -> bool:
    return any(reply.error_code == METHOD_NOT_FOUND for reply in sent.replies)


def _require_completion(mcp: ClientSession) -> None:
    if mcp.revision >= "2025-03-26":
        mcp.require("completions")
    elif _not_found(_complete(mcp, UNKNOWN_PROMPT)):
        raise SkipCheck("the device does not serve completion/complete")


def _targets(mcp: ClientSession) -> dict[str, Json]:
    """A request for each declared argument, by what to call it."""
    targets = {}
    for prompt in mcp.prompts() if mcp.declares("prompts") else ():
        for name in argument_names(prompt):
            reference = {"type": "ref/prompt", "name": prompt["name"]}
            targets[f"{name} of {prompt['name']}"] = completion_params(reference, name)
    for uri in (
        each["uriTemplate"] for each in (templates_if_listed(mcp) if mcp.declares("resources") else ())
    ):
        for name in re.findall(r"\{[+#./;?&]?(\w+)", uri):
            targets[f"{name} of {uri}"] = completion_params({"type": "ref/resource", "uri": uri}, name)
    return dict([*targets.items()][:MAX_TARGETS])


def _valid_request(mcp: ClientSession) -> Json:
    _require_completion(mcp)
    return next(iter(_targets(mcp).values()), UNKNOWN_PROMPT)


def _complete_all(context: CheckContext) -> dict[str, Sent]:
    mcp = context.connect()
    outcomes = {what: _complete(mcp, params) for what, params in _targets(mcp).items()}
    context.release(mcp)
    return outcomes


def _completions(context: CheckContext) -> dict[str, Json]:
    return {
        what: reply.result["completion"]
        for what, sent in context.once(_complete_all).items()
        if (reply := success(sent)) and isinstance(dig(reply.result, "completion", "values"), list)
    }

"""Elicitation with forms."""

import json
import re

import pytest

from hil.client.finding import Finding
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.json_values import as_object
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.asking import (
    ELICITATION,
    REFUSALS,
    AnswerResults,
    asker,
    requests_seen,
    try_answers,
)
from suites.protocol.server.support.leaks import names_a_secret
from suites.protocol.server.support.other_clients import expect_not_asked
from suites.support.checks import expect, expect_none
from suites.support.full_client import fill_in_form

pytestmark = pytest.mark.conformance

FILLED, UNFIT = "a filled-in form", "a value that does not fit the form"
DECLINED: dict[str, Json] = {action: {"result": {"action": action}} for action in ("decline", "cancel")}
MALFORMED: dict[str, Json] = {
    "an empty result": {"result": {}},
    "accept and no content": {"result": {"action": "accept"}},
}
LINK = re.compile(r"\b(click|visit|open|go to|follow|see)\b[^.]{0,40}https?://|\]\(https?://", re.IGNORECASE)


@pytest.fixture
def forms(mcp_context: CheckContext) -> list[Json]:
    requests = requests_seen(mcp_context, ELICITATION)
    return [request["params"] for request in requests if dig(request, "params", "requestedSchema")]


@requirement("elicitation.capability")
def test_device_elicits_only_if_declared(mcp_context: CheckContext) -> None:
    expect_not_asked(mcp_context, ELICITATION)


@requirement("elicitation.answered")
def test_call_ends_once_the_form_is_filled_in(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).unanswered({FILLED: {}}))


@requirement("elicitation.refused")
def test_call_ends_when_refused(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).unanswered(DECLINED, REFUSALS))


@requirement("elicitation.ignored")
def test_device_outlives_an_unanswered_request(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).ignored())


@requirement("elicitation.validate-reply")
def test_call_ends_after_a_malformed_answer(mcp_context: CheckContext) -> None:
    expect_none(mcp_context.once(_try_answers).unanswered(MALFORMED, {UNFIT: {}}))


@requirement("elicitation.validate-reply")
def test_unfit_value_is_not_used(mcp_context: CheckContext) -> None:
    """It was used if the tool replies as it does to a good value, and not as it does to none."""
    found, spoiled = mcp_context.once(_try_answers), _spoil(_request(mcp_context))
    calls = [found.calls.get(name) for name in (FILLED, UNFIT, "decline")]
    good, bad, declined = (
        call.reply.text if call and call.reply and call.succeeded else None for call in calls
    )
    if spoiled is None or calls[1] is None or good is None or good == declined:
        raise SkipCheck(f"the reply of {found.tool} does not show what it made of the form")
    name, good_value, bad_value = spoiled
    asked_again = len(calls[1].sent(ELICITATION)) > 1
    restored = {bad and bad.replace(show(bad_value), show(good_value)) for show in (json.dumps, repr, str)}
    finding = f"{found.tool} went on with a {name} that its form rules out."
    expect(asked_again or good not in restored, finding, calls[1])


@requirement("elicitation.no-secrets-in-forms")
def test_forms_ask_for_no_secrets(forms: list[Json]) -> None:
    expect_none(
        Finding(f"A form has the field {name}, which asks for a secret.", form)
        for form in forms
        for name, field in _fields(form).items()
        if dig(field, "type") == "string" and not (dig(field, "enum") or dig(field, "oneOf"))
        if names_a_secret(name) or names_a_secret(str(field.get("title")))
    )


@requirement("elicitation.no-links-in-forms")
def test_forms_hold_no_links(forms: list[Json]) -> None:
    for form in forms:
        texts = [dig(field, key) for field in _fields(form).values() for key in ("title", "description")]
        links = any(LINK.search(str(text)) for text in (form.get("message"), *texts))
        expect(not links, "A form tells the user to open a URL.", form)


def _try_answers(context: CheckContext) -> AnswerResults:
    filled = fill_in_form(_request(context))
    bad = dict(MALFORMED)
    if spoiled := _spoil(_request(context)):
        name, _, value = spoiled
        bad[UNFIT] = {"result": {"action": "accept", "content": filled["result"]["content"] | {name: value}}}
    return try_answers(context, ELICITATION, {FILLED: filled} | bad, DECLINED | REFUSALS)


def _request(context: CheckContext) -> Json:
    return asker(context, ELICITATION).sent(ELICITATION)[0]


def _fields(form: object) -> Json:
    return as_object(dig(form, "requestedSchema", "properties"))


def _spoil(request: Json) -> tuple[str, object, object] | None:
    """A field that we fill in, its good value, and one that the form rules out."""
    content = dig(fill_in_form(request), "result", "content") or {}
    for name, value in content.items():
        field = _fields(request.get("params")).get(name)
        if dig(field, "type"):
            free_text = dig(field, "type") == "string" and not (dig(field, "enum") or dig(field, "oneOf"))
            return name, value, 987654321 if free_text else "mcp-hil-unfit"
    return None

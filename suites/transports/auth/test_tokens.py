"""Which tokens get in, and the status for those that do not."""

import secrets

import pytest

from hil.config.credentials import TokenVariables
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from suites.transports.auth.support.forgeries import FORGERIES, NEAR_MISSES, segment
from suites.transports.auth.support.guard import (
    MARKS,
    NO_TOKEN,
    OPENING,
    bearing,
    expect_entry,
    expect_refusal,
    find_guard,
    first_refusal,
    further_token,
    given_token,
    good_token,
    guard,
    handshake,
    unknown_token_answer,
)

pytestmark = MARKS

MALFORMED = {
    "empty": "Bearer",
    "other-scheme": "Basic bWNwOmhpbA==",
    "two-words": "Bearer mcp hil",
    "non-ascii": "Bearer \xff\xfe",
    "format-string": "Bearer %s%s%s%n",
    "only-dots": "Bearer ..",
    "jwt-of-arrays": f"Bearer {segment([])}.{segment([])}.AAAA",
    "jwt-with-null-alg": f"Bearer {segment({'alg': None, 'kid': 1})}.{segment({})}.AAAA",
}


def _means_to_ask(context: CheckContext) -> bool:
    if context.device.firmware or context.profile.tokens != TokenVariables():
        return True
    return context.once(unknown_token_answer).status in (401, 403)


@requirement("auth.missing-token")
def test_no_token_gets_401(mcp_context: CheckContext) -> None:
    if given_token(mcp_context) and not mcp_context.once(find_guard) and _means_to_ask(mcp_context):
        refusal = first_refusal(mcp_context, mcp_context.connect(), NO_TOKEN)
        if refusal is None and mcp_context.device.policy.forbidden:
            raise SkipCheck("nothing that is allowed needs a token: allow a tool that does")
        assert refusal is not None, "Every request is served without a token."
    else:
        refusal = guard(mcp_context).refusal
    assert refusal.status == 401, f"A request without a token got {refusal}, not 401."


@requirement("auth.valid-token")
def test_scheme_is_read_in_any_letter_case(mcp_context: CheckContext) -> None:
    headers = {"Authorization": f"bearer {good_token(mcp_context)}"}
    expect_entry(mcp_context, headers, "A valid token after 'bearer' in lower case")


@requirement("auth.valid-token")
def test_header_name_is_read_in_any_letter_case(mcp_context: CheckContext) -> None:
    headers = {"authorization": f"Bearer {good_token(mcp_context)}"}
    expect_entry(mcp_context, headers, "A valid token in a header named in lower case")


@requirement("auth.valid-token")
@pytest.mark.parametrize("kind", ["audience_list", "several_scopes"])
def test_token_that_grants_more_is_accepted(mcp_context: CheckContext, kind: str) -> None:
    headers = bearing(mcp_context, further_token(mcp_context, kind))
    expect_entry(mcp_context, headers, f"A valid token ({kind})")


@requirement("auth.invalid-token")
def test_unknown_token_gets_401(mcp_context: CheckContext) -> None:
    found = guard(mcp_context)
    answers = [mcp_context.once(unknown_token_answer)]
    if found.method == OPENING:
        answers.append(handshake(mcp_context, bearing(mcp_context, secrets.token_hex(16))))
    for answer in answers:
        assert not found.lets_in(answer), "A made-up token is accepted."
        assert answer.status == 401, f"An unknown token got {answer}, not 401."


@requirement("auth.invalid-token")
@pytest.mark.mcp_firmware("mcp_server:bearer")
@pytest.mark.parametrize("change", NEAR_MISSES)
def test_near_miss_is_refused(mcp_context: CheckContext, change: str) -> None:
    token = NEAR_MISSES[change](good_token(mcp_context))
    expect_refusal(mcp_context, bearing(mcp_context, token), f"An altered token ({change})", also=(400,))


@requirement("auth.invalid-token")
@pytest.mark.parametrize("forgery", FORGERIES)
def test_forged_jwt_is_refused(mcp_context: CheckContext, forgery: str) -> None:
    token = FORGERIES[forgery](good_token(mcp_context))
    expect_refusal(mcp_context, bearing(mcp_context, token), f"A forged JWT ({forgery})", also=(400,))


@requirement("auth.invalid-token")
@pytest.mark.parametrize("kind", ["other_issuer", "not_yet_valid", "no_expiry"])
def test_token_with_a_wrong_claim_is_refused(mcp_context: CheckContext, kind: str) -> None:
    expect_refusal(
        mcp_context, bearing(mcp_context, further_token(mcp_context, kind)), f"An invalid token ({kind})"
    )


@requirement("auth.expired-token")
def test_expired_token_is_refused(mcp_context: CheckContext) -> None:
    expect_refusal(
        mcp_context, bearing(mcp_context, further_token(mcp_context, "expired")), "An expired token"
    )


@requirement("auth.audience")
@pytest.mark.parametrize("kind", ["other_audience", "no_audience"])
def test_token_for_another_resource_is_refused(mcp_context: CheckContext, kind: str) -> None:
    headers = bearing(mcp_context, further_token(mcp_context, kind))
    expect_refusal(mcp_context, headers, f"A token that is not for this server ({kind})", also=(403,))


@requirement("auth.audience-case")
def test_own_uri_is_known_in_upper_case(mcp_context: CheckContext) -> None:
    headers = bearing(mcp_context, further_token(mcp_context, "upper_case_audience"))
    expect_entry(mcp_context, headers, "A token whose audience has its scheme and host in upper case")


@requirement("auth.malformed")
@pytest.mark.parametrize("form", MALFORMED)
def test_malformed_header_is_refused(mcp_context: CheckContext, form: str) -> None:
    as_if_missing = guard(mcp_context).refusal.status
    headers = {"Authorization": MALFORMED[form]}
    expect_refusal(
        mcp_context, headers, f"A malformed Authorization header ({form})", also=(400, as_if_missing)
    )


@requirement("auth.malformed")
@pytest.mark.parametrize("length", [300, 4000])
def test_long_token_is_refused(mcp_context: CheckContext, length: int) -> None:
    too_large = (400, 413, 431, None)  # a server may also hang up on a head that it has no room for
    headers = {"Authorization": f"Bearer {'x' * length}"}
    expect_refusal(mcp_context, headers, f"A made-up token of {length} characters", also=too_large)

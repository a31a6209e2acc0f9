"""How a refusal tells a client the way in."""

from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from suites.transports.auth.support.discovery import (
    bearer_challenge,
    named_url,
    own_url,
    require_oauth,
    shows_oauth,
    split_url,
    well_known_page,
)
from suites.transports.auth.support.guard import (
    MARKS,
    OPEN,
    given_token,
    guard,
    handshake,
    unknown_token_answer,
)

pytestmark = MARKS


def _challenge(context: CheckContext) -> dict[str, str]:
    require_oauth(context)
    challenge = bearer_challenge(guard(context).refusal)
    if challenge is None:
        raise CheckPrevented(
            blocked_by="auth.challenge" if guard(context).refusal.status == 401 else "auth.missing-token"
        )
    return challenge


@requirement("auth.oauth")
def test_authorization_is_oauth(mcp_context: CheckContext) -> None:
    if given_token(mcp_context):
        assert shows_oauth(mcp_context), "The device has neither a Bearer challenge nor OAuth metadata."
        return
    url, given = own_url(mcp_context), mcp_context.settings.headers
    if (given or url.query) and handshake(mcp_context, dict.fromkeys(given), url.path).status in (401, 403):
        raise Violation("The device wants credentials other than a bearer token.")
    raise SkipCheck(OPEN)


@requirement("auth.challenge")
def test_401_has_a_bearer_challenge(mcp_context: CheckContext) -> None:
    answers = {"a missing": guard(mcp_context).refusal, "an unknown": mcp_context.once(unknown_token_answer)}
    refusals = {cause: answer for cause, answer in answers.items() if answer.status == 401}
    if not refusals:
        raise CheckPrevented(blocked_by="auth.missing-token")
    for cause, answer in refusals.items():
        assert answer.headers.get("www-authenticate"), f"The 401 for {cause} token has no WWW-Authenticate."
        if shows_oauth(mcp_context):
            assert bearer_challenge(answer) is not None, f"The 401 for {cause} token does not offer Bearer."


@requirement("auth.challenge-metadata")
def test_challenge_names_the_metadata(mcp_context: CheckContext) -> None:
    url = _challenge(mcp_context).get("resource_metadata")
    assert url is not None, "The challenge has no resource_metadata."
    assert split_url(url), "The challenge's resource_metadata is no absolute URL."


@requirement("auth.metadata-discovery")
def test_metadata_can_be_found(mcp_context: CheckContext) -> None:
    require_oauth(mcp_context)
    if (url := named_url(mcp_context)) is not None:
        assert split_url(url), "The challenge's resource_metadata is no absolute URL."
    else:
        found = mcp_context.once(well_known_page)
        assert found, "The challenge has no resource_metadata, and no well-known URI serves the metadata."


@requirement("auth.challenge-scope")
def test_challenge_names_the_scopes(mcp_context: CheckContext) -> None:
    assert _challenge(mcp_context).get("scope"), "The challenge of the 401 names no scope."

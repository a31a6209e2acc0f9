"""Bearer tokens."""

from hil.config.credentials import bearer_token
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller

pytestmark = CLIENT_CHECKS


@requirement("client.bearer-header")
def test_token_is_on_every_request(client: Caller) -> None:
    if (token := client.device.token) is None:
        raise SkipCheck("the client has no token: put {token} in client.connect, or set client.token")
    run = client.run(token=token)
    if not run.sessions:
        raise SkipCheck("the client does not present its token, even after a 401")
    if any(rule == "client.no-token-in-url" for rule, _ in client.context.transcript.breaches):
        raise CheckPrevented(blocked_by="client.no-token-in-url")
    for call in run.calls:
        sent = call.request.headers.get("authorization")
        if call.session and bearer_token(sent or "") != token:
            run.cite(call)
            what = (
                "no Authorization header"
                if sent is None
                else "an Authorization that is not Bearer and the token"
            )
            raise Violation(f"{call.name} has {what}.")

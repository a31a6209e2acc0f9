"""Two boards: mcp_client calls mcp_server, and both consoles must tell the same story."""

import contextlib
import re
from collections import Counter

from hil.device.client_pair import paired
from hil.errors import DeviceError, Violation
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller
from suites.support.checks import expect_none

pytestmark = CLIENT_CHECKS

_OUTCOME = re.compile(r"@hil client (\S+) (ok|error|failed)\b(.*)")
_EXPECTED = (
    "initialize",
    "tools/list",
    "tools/call",
    "resources/read",
    "resources/templates/list",
    "prompts/list",
)


@requirement("client.pairs")
def test_reference_client_tours_the_reference_server(client: Caller) -> None:
    with paired(client.device) as (server, url):
        console, served = client.context.board.console, server.console
        mark, server_mark = console.mark(), served.mark()
        client.context.transcript.end_preamble()
        client.context.transcript.note("peer", str(url))
        client.device.type_connect(url)
        console.expect(
            "^@hil client done", since=mark, timeout=client.context.settings.timeout * len(_EXPECTED)
        )
        outcomes = [found for line in console.lines(mark) if (found := _OUTCOME.fullmatch(line))]
        sent = Counter(found[1] for found in outcomes if found[2] != "failed")
        with contextlib.suppress(DeviceError):  # its console may lag behind the client's
            served.expect(_EXPECTED[-1], since=server_mark, timeout=client.context.settings.timeout / 2)
        if crashes := server.crashes(server_mark):
            raise Violation(f"The server's board crashed: {crashes[0].kind}: {crashes[0].cause}")
        log = served.lines(server_mark)
    findings = [
        f"The client says: {found[1]} {found[2]}{found[3]}." for found in outcomes if found[2] != "ok"
    ]
    for method in _EXPECTED if not findings else ():
        if not sent[method]:
            findings.append(f"The client never sent {method}.")
        elif sum(method in line for line in log) < sent[method]:
            findings.append(f"The client reports more {method} requests than the server's console shows.")
    expect_none(findings)

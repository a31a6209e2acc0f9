"""Requests at and past the device's size limit, which is looked for where buffers usually end."""

from dataclasses import dataclass

import pytest

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.transports.duplex import SURELY_FITS_BYTES
from suites.support.checks import expect
from suites.transports.support.transports import (
    BYTE_STREAMS,
    ENVELOPED,
    SERIAL,
    TCP,
    byte_stream,
    harmless_request,
    only_on,
    served,
    still_answers,
)

pytestmark = [*only_on("http", "sse", *BYTE_STREAMS, *ENVELOPED), pytest.mark.mcp_may_kill]

EDGES = (512, 1024, 2048, 4096)
NIGHTLY_EDGES = (256, 8192, 16384, 32768, 65536)
FAR_TOO_LONG = 70_000


@dataclass(frozen=True)
class Limit:
    """The shortest request that was not served."""

    size: int
    told: bool
    recovered: bool
    sent: Sent


def _promised(context: CheckContext) -> int:
    """Where a byte ends a message, the profile's limit includes it."""
    limit = context.profile.limits.request_bytes
    return SURELY_FITS_BYTES if limit is None else limit - (context.transport in (*SERIAL, *TCP))


def _find_limit(context: CheckContext) -> Limit | None:
    edges = (*EDGES, *(NIGHTLY_EDGES if context.settings.nightly else ()))
    sizes = {edge + step for edge in edges for step in (-1, 0, 1)}
    mcp, limit = context.connect(), None
    for size in sorted({*sizes, _promised(context), _promised(context) + 1, FAR_TOO_LONG}):
        if not served(mcp, sent := mcp.send(harmless_request(mcp, size))):
            limit = Limit(size, sent.refused or sent.delivery.failure is not None, still_answers(mcp), sent)
            break
    context.release(mcp)
    return limit


def _limit(context: CheckContext) -> Limit:
    if (limit := context.once(_find_limit)) is None:
        raise SkipCheck(f"the device serves {FAR_TOO_LONG} bytes, and no profile names a higher limit")
    return limit


@requirement("transport.size-limit")
def test_requests_up_to_the_limit_are_served(mcp_context: CheckContext) -> None:
    if limit := mcp_context.once(_find_limit):
        finding = f"A request of {limit.size} bytes was not served."
        expect(limit.size > _promised(mcp_context), finding, limit.sent)


@requirement("transport.oversize-refused")
def test_oversize_request_is_refused(mcp_context: CheckContext) -> None:
    limit = _limit(mcp_context)
    expect(limit.told, f"A request of {limit.size} bytes was dropped without a word.", limit.sent)


@requirement("transport.recovers")
def test_request_after_an_oversize_one_is_served(mcp_context: CheckContext) -> None:
    limit = _limit(mcp_context)
    expect(
        limit.recovered, f"After a request of {limit.size} bytes, the next one was not served.", limit.sent
    )


def _runs_tail(mcp: ClientSession, padding: int) -> bool:
    """The whole is no JSON, while any end of it that starts among the spaces is a request."""
    line, head, request = byte_stream(mcp), b"!" + b" " * padding, harmless_request(mcp)
    line.announce(head)
    tail = mcp.sent_as(line.announce(request, usual=True))
    mcp.note("(those two were written as one message)")
    line.write(line.frame(head + request))
    still_answers(mcp)
    tail.settled = True
    return any(not reply.is_error for reply in tail.replies)


@requirement("serial.oversize-tail")
@pytest.mark.mcp_transports(*SERIAL, *TCP)
def test_tail_of_an_oversize_message_is_not_run(mcp_context: CheckContext) -> None:
    size, mcp = _limit(mcp_context).size, mcp_context.connect()
    # A buffer may end inside the request at one length, but not at both.
    ran = _runs_tail(mcp, size + 10) or _runs_tail(mcp, size + 110)
    assert not ran, "The end of a message that was too long was run as a request."

"""Requests at and past the device's size limit, which is looked for where buffers usually end."""

from dataclasses import dataclass

import pytest

from hil.client.session import Conversation
from hil.device.context import Trial
from hil.errors import Unavailable
from hil.plugin import requirement
from hil.transports.duplex import SURELY_FITS_BYTES
from suites.transports.support.transports import (
    BYTE_STREAMS,
    SERIAL,
    byte_stream,
    harmless_request,
    only_on,
    served,
    still_answers,
)

pytestmark = only_on("http", "sse", *BYTE_STREAMS)

EDGES = (512, 1024, 2048, 4096)
NIGHTLY_EDGES = (256, 8192, 16384, 32768, 65536)
FAR_TOO_LONG = 70_000


@dataclass(frozen=True)
class Limit:
    """The shortest request that was not served."""

    size: int
    told: bool
    recovered: bool


def _promised(trial: Trial) -> int:
    """On a serial line, the profile's limit includes the byte that ends a message."""
    limit = trial.profile.limits.request_bytes
    return SURELY_FITS_BYTES if limit is None else limit - (trial.transport in SERIAL)


def _find_limit(trial: Trial) -> Limit | None:
    edges = (*EDGES, *(NIGHTLY_EDGES if trial.settings.nightly else ()))
    sizes = {edge + step for edge in edges for step in (-1, 0, 1)}
    mcp, limit = trial.connect(), None
    for size in sorted({*sizes, _promised(trial), _promised(trial) + 1, FAR_TOO_LONG}):
        if not served(mcp, sent := mcp.send(harmless_request(mcp, size))):
            limit = Limit(size, sent.refused or sent.delivery.failure is not None, still_answers(mcp))
            break
    trial.release(mcp)
    return limit


def _limit(trial: Trial) -> Limit:
    if (limit := trial.once(_find_limit)) is None:
        raise Unavailable(f"the device serves {FAR_TOO_LONG} bytes: set limits.request_bytes in a profile")
    return limit


@requirement("transport.size-limit")
def test_requests_up_to_the_limit_are_served(mcp_trial: Trial) -> None:
    limit = mcp_trial.once(_find_limit)
    assert limit is None or limit.size > _promised(mcp_trial), (
        f"A request of {limit.size} bytes was not served."
    )


@requirement("transport.oversize-refused")
def test_oversize_request_is_refused(mcp_trial: Trial) -> None:
    limit = _limit(mcp_trial)
    assert limit.told, f"A request of {limit.size} bytes was dropped without a word."


@requirement("transport.recovers")
def test_request_after_an_oversize_one_is_served(mcp_trial: Trial) -> None:
    limit = _limit(mcp_trial)
    assert limit.recovered, f"After a request of {limit.size} bytes, the next one was not served."


def _runs_tail(mcp: Conversation, padding: int) -> bool:
    """The whole is no JSON, while any end of it that starts among the spaces is a request."""
    line, head, request = byte_stream(mcp), b"!" + b" " * padding, harmless_request(mcp)
    line.announce(head)
    tail = mcp.sent_as(line.announce(request, usual=True))
    mcp.record.note("", "(those two were written as one message)")
    line.write(line.frame(head + request))
    still_answers(mcp)
    tail.settled = True
    return any(not reply.is_error for reply in tail.replies)


@requirement("serial.oversize-tail")
@pytest.mark.mcp_transports(*SERIAL)
def test_tail_of_an_oversize_message_is_not_run(mcp_trial: Trial) -> None:
    size, mcp = _limit(mcp_trial).size, mcp_trial.connect()
    # A buffer may end inside the request at one length, but not at both.
    ran = _runs_tail(mcp, size + 10) or _runs_tail(mcp, size + 110)
    assert not ran, "The end of a message that was too long was run as a request."

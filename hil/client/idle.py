"""Finding the request with no effect that a device answers best. A third of real firmware has no ping."""

from hil.client.session import LISTS, ClientSession
from hil.errors import Violation


def choose_idle_method(mcp: ClientSession) -> None:
    """Keeps the session's own if that gets a flawless result, else takes the list that comes closest."""
    declared = [method for method, (capability, *_) in LISTS.items() if mcp.declares(capability)]
    flaws = {}
    methods = dict.fromkeys([mcp.idle_method, *declared, "tools/list"])
    fatal = mcp.transport.endpoint.observed.first_requests.fatal
    for method in [each for each in methods if each not in fatal] or methods:
        flaws[method] = _flaws(mcp, method)
        if not any(flaws[method]):
            break
    best = min(flaws, key=flaws.__getitem__)
    silent, refused, _ = flaws[best]
    # If nothing answers now, the first request may have stopped the device.
    mcp.idle_method = declared[0] if silent and declared else best
    mcp.idle_is_served = silent or not refused


def other_idle_method(method: str, unwanted: str) -> str:
    """For use until `choose_idle_method` has chosen anew."""
    return next(each for each in (method, "ping", "tools/list") if each != unwanted)


def _flaws(mcp: ClientSession, method: str) -> tuple[bool, bool, int]:
    """The worst first: no reply, an error, and how many rules the reply breaks."""
    before = mcp.transcript.breach_count
    sent = mcp.start(method)
    try:
        reply = mcp.reply_to(sent, grace=False)
    except Violation:
        if not sent.delivery.finished:
            mcp.transport.abandon(sent.delivery)  # it may hold the device's only socket
        return True, True, 0
    return False, reply.is_error, mcp.transcript.breach_count - before

"""Finding the request with no effect that a device answers best. A third of real firmware has no ping."""

from hil.client.session import LISTS, ClientSession
from hil.errors import Violation


def find_idle_method(mcp: ClientSession) -> str:
    """The session's own choice if that gets a flawless result, else the list that comes closest to one."""
    declared = [method for method, (capability, *_) in LISTS.items() if mcp.declares(capability)]
    flaws = {}
    for method in dict.fromkeys([mcp.idle_method, *declared, "tools/list"]):
        flaws[method] = _flaws(mcp, method)
        if not any(flaws[method]):
            break
    best = min(flaws, key=flaws.__getitem__)
    # If nothing answers now, the first request may have stopped the device.
    return declared[0] if flaws[best][0] and declared else best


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

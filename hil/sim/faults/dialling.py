"""Faults of firmware that dials out."""

from collections.abc import Callable

from hil.sim import seams
from hil.sim.faults import fault


@fault(
    "xiaozhi-list-without-envelope",
    breaks=["transport.envelope"],
    transport="xiaozhi-mqtt",
    seen_by=["tools.list"],
)
@seams.wrap("dialler.wrap")
def list_without_envelope(clean: Callable[[bytes], bytes], message: bytes) -> bytes:
    """The list of tools is sent bare."""
    return message if b'"tools":[' in message else clean(message)

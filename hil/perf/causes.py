"""Why a device is slow, where the measurements show it. Each function returns a sentence or None."""

from hil.perf.load import Burst
from hil.report.metrics import Histogram, amount, percentile

_DELAYED_ACK_MS = 40
_BITS_A_BYTE = 10


def nagle(last_byte: Histogram, first_byte: Histogram | None, round_trip_ms: float | None) -> str | None:
    """For small replies on a reused TCP connection. `first_byte` is None where it cannot be seen."""
    if not last_byte or round_trip_ms is None:
        return None
    median = percentile(last_byte, 50)
    if first_byte:
        stalled = median - percentile(first_byte, 50) >= 0.75 * _DELAYED_ACK_MS + round_trip_ms
    else:
        waits = [percentile(last_byte, percent) - round_trip_ms for percent in (25, 75)]
        stalled = all(0.9 * _DELAYED_ACK_MS <= wait <= 1.4 * _DELAYED_ACK_MS for wait in waits)
    if not stalled:
        return None
    return (
        "Replies stall for 40 ms or more: they leave in several small writes, and Nagle's algorithm holds "
        "the rest until the client's delayed ACK. Set TCP_NODELAY on the socket, or write each reply at once."
    )


def power_save(busy: Histogram, after_idling: Histogram, mode: str | None) -> str | None:
    if not busy or not after_idling:
        return None
    extra = percentile(after_idling, 50) - percentile(busy, 50)
    if extra < max(20.0, percentile(busy, 50)):
        return None
    blame = "most likely Wi-Fi power save" if mode in (None, "none") else f"Wi-Fi power save ({mode})"
    return (
        f"A call after a pause takes {amount(extra, 'ms')} longer than one in a burst: {blame}. "
        "esp_wifi_set_ps(WIFI_PS_NONE) turns it off."
    )


def console_logging(bytes_a_call: int, last_byte: Histogram, baud: int) -> str | None:
    """A console that would need longer than the calls took is not the UART that it seems to be."""
    printing_ms = 1000 * bytes_a_call * _BITS_A_BYTE / baud
    if not last_byte or not 0.25 <= (share := printing_ms / percentile(last_byte, 50)) <= 1.2:
        return None
    return (
        f"The firmware logs {bytes_a_call} bytes for each call. At {baud} baud that is about "
        f"{min(share, 1):.0%} of the latency. Lower its log level."
    )


def saturated_tester(bursts: list[Burst]) -> bool:
    return sum(burst.cpu_seconds for burst in bursts) > 0.8 * sum(burst.seconds for burst in bursts)

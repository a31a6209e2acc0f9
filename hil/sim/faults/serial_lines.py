"""Faults in the framing of UART, STDIO and SDIO."""

import json
from collections.abc import Callable

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.faults import fault

Take = Callable[[bytes], None]
ANY_REPLY = ["transport.pipelining"]


@fault(
    "uart-read-is-a-message",
    breaks=["transport.split-writes"],
    also=["serial.oversize-tail"],
    transport="uart",
)
@seams.wrap("uart.receive")
def read_is_a_message(clean: Take, data: bytes) -> None:
    """Whatever one read returns is taken for whole lines."""
    clean(data.removesuffix(b"\n") + b"\n")


@fault(
    "uart-flushes-after-a-line",
    breaks=["transport.merged-writes"],
    also=["transport.pipelining", "jsonrpc.request-answered", "cancellation.race"],
    transport="uart",
)
@seams.wrap("uart.receive")
def flushes_after_a_line(clean: Take, data: bytes) -> None:
    """Of the lines in one read, only the first two are handled."""
    clean(b"".join(data.splitlines(keepends=True)[:2]))


@fault("uart-keeps-carriage-return", breaks=["serial.crlf"], transport="uart")
@seams.wrap("uart.take")
def keeps_carriage_return(clean: Take, line: bytes) -> None:
    """A CR at the end of a line makes it a parse error."""
    clean(line.replace(b"\r", b"?"))


@fault("uart-junk-stays-in-buffer", breaks=["transport.recovers"], transport="uart")
@seams.wrap("uart.take")
def junk_stays_in_buffer(clean: Take, line: bytes) -> None:
    """A short unfinished object is kept, and spoils the next line."""
    if line.startswith(b"{") and len(line) < 1000 and not line.rstrip().endswith(b"}"):
        seams.device().uart.pending += line
    else:
        clean(line)


@fault("uart-small-buffer", breaks=["transport.size-limit"], transport="uart")
def small_buffer(device: Device) -> None:
    """A line holds 512 bytes."""
    device.uart.max_bytes = 512


@fault(
    "uart-drops-long-lines",
    breaks=["transport.oversize-refused"],
    also=["robustness.extreme-input"],
    transport="uart",
)
@seams.wrap("uart.peer.refuse_as_too_long")
def drops_long_lines(clean: Callable[[], None]) -> None:
    """A line that is too long gets no answer."""


@fault("stdio-runs-the-tail", breaks=["serial.oversize-tail"], transport="stdio")
def runs_the_tail(device: Device) -> None:
    """A full buffer counts as the end of a line, and the rest as the next line."""
    server = device.stdio
    server.max_bytes = 4096

    def collect(data: bytes) -> None:
        server.pending += data
        while len(server.pending) >= server.max_bytes:
            server.take(bytes(server.pending[: server.max_bytes - 1]))
            del server.pending[: server.max_bytes - 1]

    seams.wrap("stdio.collect")(lambda clean, data: collect(data))(device)


@fault("stdio-indents-replies", breaks=["stdio.one-line"], transport="stdio", seen_by=ANY_REPLY)
@seams.wrap("stdio.send")
def indents_replies(clean: Take, message: bytes) -> None:
    """Messages are printed with cJSON_Print, which indents them."""
    clean(json.dumps(json.loads(message), indent="\t").encode())


@fault("stdio-log-before-newline", breaks=["stdio.only-messages"], transport="stdio", seen_by=ANY_REPLY)
@seams.wrap("stdio.send")
def log_before_newline(clean: Take, message: bytes) -> None:
    """Another task's log line lands between a message and its newline."""
    clean(message + b"I (1234) wifi: beacon\r\n")


@fault("uart-carries-the-log", breaks=["serial.uart-framing"], transport="uart", seen_by=ANY_REPLY)
@seams.wrap("uart.send")
def carries_the_log(clean: Take, message: bytes) -> None:
    """A debug line precedes each message on the UART."""
    clean(b"D (1234) mcp: sending " + message)
    clean(message)


@fault("sdio-notifications-lack-nul", breaks=["serial.sdio-framing"], seen_by=["transport.notifications"])
@seams.wrap("sdio.send")
def notifications_lack_nul(clean: Take, message: bytes) -> None:
    """Only replies end with NUL, so a notification merges with what follows."""
    (clean if "id" in json.loads(message) else seams.device().sdio.write)(message)

"""Talking to a chip's ROM loader through esptool."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import serial
from esptool.cmds import detect_chip, reset_chip
from esptool.util import FatalError

from hil.bench.backends.ports import ROM_BAUD
from hil.bench.console.console import decode_line

# esptool raises StopIteration when a chip stops in the middle of a reply.
ESPTOOL_ERRORS = (FatalError, OSError, StopIteration)


@contextlib.contextmanager
def esptool_output(sink: io.StringIO | None = None) -> Iterator[None]:
    """Keep what esptool prints off the terminal."""
    sink = sink or io.StringIO()
    with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
        yield


def first_line(error: BaseException) -> str:
    return decode_line(str(error).strip().partition("\n")[0].encode()) or "the chip stopped responding"


def connect(handle: serial.Serial, mode: str = "default-reset") -> Any:
    """esptool's ESPLoader for the chip on this port."""
    handle.baudrate, handle.timeout = ROM_BAUD, 1
    with esptool_output():
        return detect_chip(handle, connect_mode=mode, connect_attempts=3)


def leave_download_mode(handle: serial.Serial) -> None:
    """A reset over native USB does not read the boot pin anew, but one by the watchdog does.

    A failure shows as a board that is still in download mode.
    """
    with esptool_output(), contextlib.suppress(*ESPTOOL_ERRORS):
        reset_chip(connect(handle, "no-reset"), "watchdog-reset")

"""Serial ports: naming, locking and opening them."""

import contextlib
import errno
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import filelock
import serial
import serial.rfc2217
from serial.tools import list_ports

from hil.bench.errors import Unresponsive
from hil.bench.locks import acquire, host_lock
from hil.errors import BenchError, ConfigError

ROM_BAUD = 115200
ESPRESSIF_VID = 0x303A
# Espressif's own USB, and the bridges on development boards: Silicon Labs, WCH, FTDI, Prolific.
_BOARD_VIDS = {ESPRESSIF_VID, 0x10C4, 0x1A86, 0x0403, 0x067B}
_LINE_CHANGES = {
    *(serial.rfc2217.SET_CONTROL_DTR_ON, serial.rfc2217.SET_CONTROL_DTR_OFF),
    *(serial.rfc2217.SET_CONTROL_RTS_ON, serial.rfc2217.SET_CONTROL_RTS_OFF),
}


@dataclass(frozen=True)
class Port:
    """A device name or URL, with the USB identity that outlasts the name."""

    name: str
    vid: int | None = None
    serial_number: str | None = None
    location: str | None = None
    product: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.product})" if self.product else self.name

    @property
    def is_esp(self) -> bool:
        """Whether its USB identity says so. Most boards have a bridge that is also in much else."""
        return self.vid == ESPRESSIF_VID or bool(re.search(r"esp32|espressif", self.product or "", re.I))

    @classmethod
    def named(cls, name: str) -> "Port":
        name = name.strip()
        if "://" in name:
            scheme, _, rest = name.partition("://")
            return cls(f"{scheme.lower()}://{rest}")
        device = os.path.realpath(name).casefold()
        return next(
            (port for port in usb_ports() if os.path.realpath(port.name).casefold() == device), cls(name)
        )

    def current_name(self) -> str | None:
        """Its name now. A native USB port vanishes on reset and may come back under another."""
        if self.vid is None:
            return self.name
        same = [p for p in usb_ports() if (p.vid, p.serial_number) == (self.vid, self.serial_number)]
        # Cheap bridges share one serial number, so only Espressif's (the MAC) may change sockets.
        if not (self.vid == ESPRESSIF_VID and self.serial_number and len(same) == 1):
            same = [p for p in same if (p.location or p.name) == (self.location or self.name)]
        return same[0].name if same else None

    def identity(self) -> str:
        if "://" in self.name:
            return urlsplit(self.name).netloc.lower().replace("localhost", "127.0.0.1") or self.name
        return self.location or os.path.realpath(self.name)


def usb_ports() -> list[Port]:
    listed = (each for each in list_ports.comports() if each.vid)
    found = (Port(p.device, p.vid, p.serial_number, p.location, getattr(p, "product", None)) for p in listed)
    return sorted(found, key=lambda port: port.name)


def board_ports() -> list[Port]:
    """The attached ports that may lead to a board. No other port is opened unless it is named."""
    return [port for port in usb_ports() if port.vid in _BOARD_VIDS]


def port_lock(port: Port) -> filelock.BaseFileLock:
    return host_lock(port.identity())


@contextlib.contextmanager
def locked(port: Port) -> Iterator[None]:
    """Keep other runs off a port."""
    lock = port_lock(port)
    if not acquire(lock, seconds=1):
        raise BenchError(
            f"{port.name} is busy: another test run is using that board.",
            "Wait for that run to end, or choose another board with --port.",
        )
    try:
        yield
    finally:
        lock.release()


class _RemoteSerial(serial.rfc2217.Serial):
    """An RFC 2217 port without pyserial's pauses, which esptool cannot afford."""

    _agreed: object = None

    def open(self) -> None:
        self._agreed = None
        super().open()

    def rfc2217_set_control(self, value: bytes) -> None:
        # pyserial waits 50 or 100 ms after each change. To enter download mode, RTS must follow DTR at once.
        if value in _LINE_CHANGES:
            self.rfc2217_send_subnegotiation(serial.rfc2217.SET_CONTROL, value)
        else:
            super().rfc2217_set_control(value)

    def _reconfigure_port(self) -> None:
        # pyserial renegotiates the line, for 100 ms, whenever esptool changes a local timeout.
        self._write_timeout = None  # not supported here; the socket has a timeout of its own
        line = (self.baudrate, self.bytesize, self.parity, self.stopbits, self.rtscts, self.xonxoff)
        if line != self._agreed:
            super()._reconfigure_port()  # type: ignore[misc]
            self._agreed = line


def open_port(name: str, baud: int = ROM_BAUD) -> serial.Serial:
    """Open a port for this process alone, without resetting the board."""
    try:
        if name.startswith("rfc2217://"):
            handle: serial.Serial = _RemoteSerial(None, baud)  # type: ignore[assignment]
            handle.port = name
        else:
            handle = serial.serial_for_url(name, baud, exclusive=True, do_not_open=True)
        if "://" in name and not urlsplit(name).port:
            raise ValueError("the URL has no TCP port")
        if sys.platform == "win32":
            handle.rts = handle.dtr = False
        handle.open()
    except ValueError as error:
        raise ConfigError(
            f"--port {name} at {baud} baud: {error}. Give a device such as /dev/ttyUSB0, or rfc2217://HOST:PORT."
        ) from None
    except OSError as error:
        raise _explain(name, error) from None
    # RTS without DTR resets the chip, so RTS is released first. A pseudo-terminal has neither.
    with contextlib.suppress(OSError):
        handle.rts = False
        handle.dtr = False
    return handle


def _explain(name: str, error: OSError) -> BenchError:
    if "://" in name:
        return Unresponsive(
            f"Cannot connect to the serial server: {error}",
            "Check that it is running and has no other client.",
        )
    if error.errno in (errno.EBUSY, errno.EAGAIN) or "Access is denied" in str(error):
        return BenchError(
            f"{name} is busy: another program has it open.",
            "Close idf.py monitor, or whichever terminal is using it.",
        )
    if error.errno in (errno.EACCES, errno.EPERM):
        return BenchError(
            f"You have no permission to open {name}.",
            "Join the group that owns it (sudo usermod -aG dialout $USER; uucp on Arch), then log in again.",
        )
    if error.errno == errno.ENOENT or "FileNotFoundError" in str(error):
        others = ", ".join(port.name for port in board_ports())
        return Unresponsive(
            f"There is no serial port {name}.",
            f"Use one of: {others}." if others else "Plug the board in, with a cable that carries data.",
        )
    return BenchError(f"Cannot open {name}: {error}", "Check that --port names the board's serial port.")

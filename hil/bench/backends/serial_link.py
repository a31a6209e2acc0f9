"""The one owner of a board's serial port."""

import contextlib
import re
import threading
import time
from collections.abc import Callable

import serial

from hil.bench.backends.ports import ESPRESSIF_VID, Port, open_port
from hil.bench.console.patterns import PORT_RETURNED
from hil.bench.errors import NoResetLine
from hil.errors import BenchError

RETURN_SECONDS = 5.0  # how long a port that has vanished gets to come back
_DOWNLOAD_MODE = re.compile(rb"boot:0x[0-9a-f]+ \(DOWNLOAD[^\n]*\s+waiting for download")
_ROM_BYTES = 1024  # after a reset, the ROM has named its boot mode within this much output


class SerialLink:
    """Takes over an open port, and opens it again whenever it vanishes and returns."""

    def __init__(self, port: Port, handle: serial.Serial, baud: int) -> None:
        self._port, self._handle, self._baud = port, handle, baud
        self._stop = threading.Event()
        self._settled = threading.Event()
        self._settled.set()
        self._reader: threading.Thread | None = None
        self._since_reset: bytes | None = b""  # None once the ROM has had its say

    def start(self, receive: Callable[[bytes], None], lost: Callable[[str], None]) -> None:
        self._receive, self._lost = receive, lost
        self._stop.clear()
        self._reader = threading.Thread(target=self._read, name="hil-console", daemon=True)
        self._reader.start()

    def _read(self) -> None:
        while not self._stop.is_set():
            try:
                self._relay()
            except OSError:
                self._settled.clear()
                self._handle.close()
                back = self._find_again()
                if not back and not self._stop.is_set():
                    self._lost(f"{self._port.name} went away and did not come back.")
                if back and self._port.vid == ESPRESSIF_VID:
                    self._receive(f"\n{PORT_RETURNED}\n".encode())
                self._settled.set()
                if not back:
                    return

    def _relay(self) -> None:
        handle = self._handle
        handle.baudrate, handle.timeout, handle.write_timeout = self._baud, 0.05, 5
        if not handle.is_open:
            raise serial.PortNotOpenError
        while not self._stop.is_set():
            if data := handle.read(min(handle.in_waiting, 65536) or 1):
                if self._shows_download_mode(data):
                    self._leave_download_mode()
                    return
                self._receive(data)

    def _shows_download_mode(self, data: bytes) -> bool:
        if (seen := self._since_reset) is None:
            return False
        seen += data
        found = _DOWNLOAD_MODE.search(seen[:_ROM_BYTES])
        self._since_reset = None if found or len(seen) > _ROM_BYTES else seen
        return bool(found)

    def _leave_download_mode(self) -> None:
        from hil.bench.backends.loader import leave_download_mode

        self._receive(b" ...\n[bench] The chip stayed in download mode, so its watchdog resets it.\n")
        leave_download_mode(self._handle)

    def _find_again(self) -> bool:
        deadline = time.monotonic() + RETURN_SECONDS
        while time.monotonic() < deadline and not self._stop.wait(0.05):
            with contextlib.suppress(BenchError):
                if name := self._port.current_name():
                    self._handle = open_port(name, self._baud)
                    return True
        return False

    def settle(self) -> None:
        self._settled.wait(2 * RETURN_SECONDS)

    def write(self, data: bytes) -> None:
        try:
            self._handle.write(data)
        except OSError as error:
            raise BenchError(f"Cannot write to {self._port.name}: {error}", "Check the cable.") from None

    def reset(self) -> None:
        from esptool.reset import HardReset

        unwired = NoResetLine(
            f"{self._port.name} has no RTS line, so the board cannot be reset.",
            "Use a local serial port or an rfc2217:// URL.",
        )
        if self._port.name.startswith("socket://"):
            raise unwired
        self.settle()
        if not self._handle.is_open:
            raise BenchError(f"{self._port.name} is gone.", "Plug the board in again.")
        self._since_reset = b""
        native_usb = self._port.vid == ESPRESSIF_VID
        try:
            self._handle.dtr = False  # esptool may have left the boot pin pulled
            HardReset(self._handle, uses_usb=native_usb).reset()
        except OSError:
            if not native_usb:  # which drops off the bus in the middle of the pulse
                raise unwired from None

    def reopen(self) -> None:
        self.close()
        self._stop.clear()
        if not self._find_again():
            raise BenchError(f"{self._port.name} is gone.", "Plug the board in again.")
        self.start(self._receive, self._lost)
        self.reset()

    def close(self) -> None:
        self._stop.set()
        if self._reader:
            self._reader.join(2 * RETURN_SECONDS)
        self._handle.close()

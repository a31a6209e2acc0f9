"""A board of a rack, held by one run from its first flash to its last test."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from hil.bench.backends.ports import Port, locked, port_lock, usb_ports
from hil.bench.commands import run_command
from hil.bench.errors import Unresponsive
from hil.bench.locks import acquire, host_lock
from hil.errors import BenchError

_ENUMERATION_SECONDS = 10.0


class Lease(Protocol):
    """Exclusive use of one board."""

    @property
    def has_power_switch(self) -> bool: ...

    def take(self, waiting: Callable[[], None]) -> None:
        """Wait for the board, calling `waiting` about once a second. That ends the wait by raising."""

    def port(self) -> str:
        """The present name of the port for flashing and the console."""

    def wiring(self) -> dict[str, str]:
        """Its other serial ports, as PORT[@BAUD], by transport."""

    def cycle_power(self) -> None: ...

    def close(self) -> None: ...


def locate(name: str) -> Port | None:
    """A port that is named by `usb:SERIAL`, by path or by URL. Nothing is opened to find it."""
    if not name.startswith("usb:"):
        return Port.named(name)
    wanted = name.removeprefix("usb:")
    found = [port for port in usb_ports() if (port.serial_number or "").lower() == wanted.lower()]
    if len(found) > 1:
        raise BenchError(
            f"Several ports have the USB serial number {wanted}: {', '.join(port.name for port in found)}.",
            "Name the board by port, with its link in /dev/serial/by-path.",
        )
    return found[0] if found else None


class LocalLease:
    """A board that this computer reaches itself."""

    def __init__(self, name: str, wiring: dict[str, str], power: Sequence[str], folder: Path) -> None:
        self._name, self._wiring, self._power, self._folder = name, wiring, power, folder
        # The port's own lock is let go between firmwares, and a board that is off has no port.
        self._lock = host_lock(f"lease {name.lower()}")

    @property
    def has_power_switch(self) -> bool:
        return bool(self._power)

    def take(self, waiting: Callable[[], None]) -> None:
        while not acquire(self._lock, seconds=1):
            waiting()
        if port := locate(self._name):  # a run with no inventory holds only this lock
            while not acquire(lock := port_lock(port), seconds=1):
                waiting()
            lock.release()

    def port(self) -> str:
        if port := locate(self._name):
            return port.name
        raise Unresponsive(
            f"No attached port has the USB serial number {self._name.removeprefix('usb:')}.",
            "Plug the board in. `mcp-hil doctor` lists the attached ports. "
            "A mac alone finds only a chip's own USB port: for a bridge, add usb_serial or port.",
        )

    def wiring(self) -> dict[str, str]:
        return self._wiring

    def cycle_power(self) -> None:
        with ExitStack() as held:
            if port := locate(self._name):
                held.enter_context(locked(port))
            run_command(self._power, "Check the board's power command in the inventory.", folder=self._folder)
        deadline = time.monotonic() + _ENUMERATION_SECONDS
        while not self._attached() and time.monotonic() < deadline:
            time.sleep(0.2)

    def close(self) -> None:
        self._lock.release(force=True)

    def _attached(self) -> bool:
        port = locate(self._name)
        return port is not None and ("://" in port.name or port.vid is not None or Path(port.name).exists())

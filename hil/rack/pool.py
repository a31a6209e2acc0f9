"""One board of a rack: waited for, switched, and given back."""

import time
from collections.abc import Callable
from dataclasses import replace

from hil.bench.errors import Unresponsive
from hil.config.addresses import parse_serial_address
from hil.config.firmware import Firmware
from hil.device.client_device import device_class
from hil.device.device import Device
from hil.device.pool import DevicePool
from hil.errors import BenchError
from hil.rack.boards import Rack
from hil.rack.inventory import WIRED_TRANSPORTS, Slot


class _NotNeeded(Exception):
    pass


class RackDevicePool(DevicePool):
    """The pool of one board in a rack."""

    def __init__(self, rack: Rack, slot: Slot, progress: Callable[[str], None]) -> None:
        super().__init__(rack.settings(slot), lambda text: progress(f"[{slot.name}] {text}"))
        self.name, self.slot = slot.name, slot
        self.taken = False
        self._lease = slot.lease(rack.path.parent)
        self._wait_minutes = rack.inventory.wait_minutes

    def take(self, needed: Callable[[], bool]) -> None:
        """Waits while another run has the board, but only for as long as it is `needed`."""
        started, announced = time.monotonic(), False

        def waiting() -> None:
            nonlocal announced
            if not needed():
                raise _NotNeeded
            if time.monotonic() - started > 60 * self._wait_minutes:
                raise BenchError(
                    f"Another run has kept the board for {self._wait_minutes:g} minutes.",
                    "End that run, or raise wait_minutes in the inventory.",
                )
            if not announced:
                announced = True
                self._progress("Waiting for another run to give the board back")

        try:
            self._lease.take(waiting)
            self.taken = True
        except _NotNeeded:
            self.abort_reason = "the board was busy"
        except BenchError as error:
            self.abort_reason, self.unreported = "the board could not be had", error

    def firmware_for(self, requested_firmware: Firmware | None) -> Firmware | None:
        firmware = super().firmware_for(requested_firmware)
        if firmware == Firmware("service_hub") and self.slot.sdio and self.settings.firmware is None:
            return Firmware("service_hub", "sdio")  # the same, with one more transport
        return firmware

    @property
    def has_power_switch(self) -> bool:
        return self._lease.has_power_switch

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._lease.close()

    def _bring_up(self, firmware: Firmware | None) -> Device:
        try:
            return self._open(firmware)
        except Unresponsive:
            if not self.has_power_switch:
                raise
        self._cycle_power()
        return self._open(firmware)

    def _open(self, firmware: Firmware | None) -> Device:
        assert self.settings.bench is not None
        bench = replace(self.settings.bench, port=self._lease.port(), port_mac=self.slot.mac)
        wiring = {name: parse_serial_address(address) for name, address in self._lease.wiring().items()}
        named = self.settings.transports
        # The checks of a transport that this board is not wired for go to another, or are skipped.
        carried = tuple(name for name in named if name in wiring or name not in WIRED_TRANSPORTS)
        settings = replace(self.settings, bench=bench, transports=carried or named)
        return device_class(settings, firmware)(settings, firmware, self._progress, wiring)

    def _cycle_power(self) -> None:
        if self.has_power_switch:
            self._progress("Switching the power off and on")
            self._lease.cycle_power()

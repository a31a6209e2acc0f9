"""The devices of one board, or of the simulator: brought up when a test first needs one, and kept."""

import contextlib
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from hil.bench.errors import Unresponsive
from hil.config.firmware import DEFAULT_FIRMWARE, Firmware
from hil.config.settings import Settings
from hil.device.client_device import device_class
from hil.device.device import Device
from hil.errors import BenchError, ConfigError, DeviceError

DID_NOT_COME_UP = "the device did not come up"


class DevicePool:
    """Brings up a device for each firmware that tests ask for, and keeps it."""

    name = ""  # of a board in a rack

    def __init__(self, settings: Settings, progress: Callable[[str], None]) -> None:
        self.settings = settings
        self.abort_reason: str | None = None  # why no more tests can run
        self.unreported: Exception | None = None  # why a device did not come up, until a result says so
        self.default_firmware = DEFAULT_FIRMWARE  # what a board runs unless the user names a firmware
        self._progress = progress
        self._devices: dict[Firmware | None, Device] = {}
        self._broken: set[Firmware | None] = set()
        self._starting: dict[Firmware | None, Future[Device]] = {}
        self._logs_cleared = False

    def firmware_for(self, requested_firmware: Firmware | None) -> Firmware | None:
        """The firmware to run. The requested one is used on the simulator and at nightly effort."""
        settings = self.settings
        if not settings.runs_reference_firmware:
            return None
        if settings.firmware is not None:
            return settings.firmware
        return (
            requested_firmware
            if requested_firmware and (settings.simulated or settings.nightly)
            else self.default_firmware
        )

    def device(self, requested_firmware: Firmware | None) -> Device | None:
        """None if it does not come up. A variant that does not is no reason to give up the others."""
        firmware = self.firmware_for(requested_firmware)
        if not (firmware in self._devices or firmware in self._broken or self.abort_reason):
            if not self.settings.simulated:
                self._close_devices()  # a board runs one firmware at a time
            try:
                self._clear_logs()
                starting = self._starting.pop(firmware, None)
                self._devices[firmware] = starting.result() if starting else self._bring_up(firmware)
            except (BenchError, ConfigError, DeviceError) as error:
                self.unreported = error
                self._broken.add(firmware)
                if firmware == self.firmware_for(None) or isinstance(error, Unresponsive | ConfigError):
                    self.abort_reason = DID_NOT_COME_UP
        return None if self.abort_reason else self._devices.get(firmware)

    def start_ahead(self, requested_firmware: Iterable[Firmware | None]) -> None:
        """Simulators for later tests start one by one beside the present test."""
        wanted = dict.fromkeys(map(self.firmware_for, requested_firmware))
        starter = ThreadPoolExecutor(1)
        for firmware in [each for each in wanted if each not in {*self._devices, *self._broken}]:
            self._starting[firmware] = starter.submit(self._bring_up, firmware)
        starter.shutdown(wait=False)

    def revive(self, device: Device) -> None:
        """The steps after resets have failed. Raises BenchError if the board stays dead."""
        self._close_devices()
        try:
            self._cycle_power()
            self._progress("Checking the flash, and writing what differs")
            self._devices[device.firmware] = self._open(device.firmware)
        except (BenchError, ConfigError, DeviceError) as error:
            cause = error.problem if isinstance(error, BenchError) else str(error)
            tried = "a reset, a power cycle" if self.has_power_switch else "a reset"
            raise BenchError(
                f"The board did not come back after {tried} and a try at flashing it again. {cause}",
                "Check its cable, and switch it off and on. Add --erase-all if stored data may be the cause.",
            ) from None

    @property
    def can_revive(self) -> bool:
        bench = self.settings.bench
        return bench is not None and not (
            self.settings.running or self.settings.simulated or bench.qemu or bench.command
        )

    @property
    def has_power_switch(self) -> bool:
        return False

    def close(self) -> None:
        while self._starting:
            starting = self._starting.popitem()[1]
            if not (starting.cancel() or starting.exception()):
                starting.result().close()
        self._close_devices()

    def _bring_up(self, firmware: Firmware | None) -> Device:
        return self._open(firmware)

    def _open(self, firmware: Firmware | None) -> Device:
        return device_class(self.settings, firmware)(self.settings, firmware, self._progress)

    def _cycle_power(self) -> None:
        pass

    def _close_devices(self) -> None:
        while self._devices:
            self._devices.popitem()[1].close()

    def _clear_logs(self) -> None:
        """Once, as every firmware of the run adds to them."""
        folder = self.settings.bench.log_dir if self.settings.bench else None
        if folder and not self._logs_cleared:
            for name in ("console.log", "flash.log"):
                with contextlib.suppress(OSError):
                    (folder / name).unlink()
        self._logs_cleared = True

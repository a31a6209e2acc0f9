"""--mcp-bench: the boards that a run uses, and the settings for each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hil.bench import normalise_chip
from hil.config.addresses import CONSOLE, SerialAddress, parse_endpoint
from hil.config.profile import Profile
from hil.config.settings import Settings, read_settings
from hil.device.context import Route
from hil.errors import ConfigError
from hil.rack.inventory import WIRED_TRANSPORTS, Inventory, Slot, load_inventory

_OTHER_DEVICE_FLAGS = (
    *("--mcp-url", "--mcp-command", "--mcp-reset-command", "--mcp-qemu", "--mcp-peer", "--mcp-sim-fault"),
    "--mcp-sim-personality",
    *("--port", "--port-mac", "--port-serial-number", "--port-location"),
)


@dataclass(frozen=True)
class RackRoute(Route):
    """A route to one of a rack's chips."""

    chip: str = ""


@dataclass(frozen=True)
class Rack:
    """The boards of an inventory that this run uses."""

    path: Path
    inventory: Inventory
    slots: tuple[Slot, ...]  # those that --target leaves
    values: Mapping[str, Any]

    @property
    def chips(self) -> list[str]:
        return list(dict.fromkeys(slot.chip for slot in self.slots))

    def settings(self, slot: Slot) -> Settings:
        values = {**self.values, "--target": slot.chip}
        if build_dir := values.get("--build-dir"):
            values["--build-dir"] = str(build_dir).replace("{chip}", slot.chip)
        settings = read_settings(values)
        if isinstance(settings.endpoint, SerialAddress):
            raise ConfigError(f"--mcp-endpoint: list each board's serial ports in {self.path} instead.")
        assert settings.bench is not None
        return replace(
            settings,
            bench=replace(settings.bench, log_dir=settings.report_dir / "boards" / slot.name, listed=True),
            profile=settings.profile and _without_serial_ports(settings.profile),
        )

    def able(self, chip: str, transport: str | None) -> list[Slot]:
        """The boards of a chip that are wired for a transport. With none, any may skip its tests."""
        slots = [slot for slot in self.slots if slot.chip == chip]
        wired = [slot for slot in slots if transport not in WIRED_TRANSPORTS or transport in slot.wiring]
        return wired or slots


def read_rack(values: Mapping[str, Any]) -> Rack | None:
    if (name := values.get("--mcp-bench")) is None:
        return None
    if not name.strip():
        raise ConfigError("--mcp-bench: the value is empty. Give one, or leave the option out.")
    for flag in _OTHER_DEVICE_FLAGS:
        if values.get(flag):
            raise ConfigError(f"{flag} does not go with --mcp-bench, which names the boards. Drop one.")
    path = Path(name).expanduser().resolve()
    inventory = load_inventory(path)
    chip = normalise_chip(values["--target"]) if "--target" in values else None
    rack = Rack(
        path, inventory, tuple(slot for slot in inventory.boards if chip in (None, slot.chip)), values
    )
    if not rack.slots:
        raise ConfigError(f"--target: {path} lists no {chip}. Add one, or drop the option.")
    if len(rack.chips) > 1 and "{chip}" not in str(values.get("--build-dir", "{chip}")):
        raise ConfigError(
            f"--build-dir: a build is for one chip, and {path} lists {' and '.join(rack.chips)}. "
            "Write it like 'build/{chip}', or add --target."
        )
    return rack


def _without_serial_ports(profile: Profile) -> Profile:
    """They lead to some one board, and only the inventory says which ports may be opened."""
    addresses = {name: parse_endpoint(name, text) for name, text in profile.endpoints.items()}
    kept = [
        name
        for name, address in addresses.items()
        if address == CONSOLE or not isinstance(address, SerialAddress)
    ]
    return profile.model_copy(update={"endpoints": {name: profile.endpoints[name] for name in kept}})

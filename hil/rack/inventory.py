"""The inventory of a rack: its boards, and how each is reached and switched."""

import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from hil.bench.backends.ports import Port
from hil.bench.options import normalise_chip, normalise_mac
from hil.config.addresses import CONSOLE, parse_serial_address
from hil.config.files import Table, load_toml
from hil.errors import ConfigError
from hil.rack.labgrid import LabgridLease
from hil.rack.lease import Lease, LocalLease

FORMAT = 1
WIRED_TRANSPORTS = ("uart", "sdio")


def _like_the_option(normalise: Callable[[str], str]) -> AfterValidator:
    def validate(text: str) -> str:
        try:
            return normalise(text)
        except ConfigError as error:
            raise ValueError(str(error).partition(": ")[2]) from None

    return AfterValidator(validate)


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,39}", text):
        raise ValueError("it names a folder of logs, so use up to 40 letters, digits, - and _.")
    return text


def _port(text: str) -> str:
    if "*" in text:
        raise ValueError("name one port, with no *.")
    if re.fullmatch(r"[\w.-]+:\d+", text):
        raise ValueError(f"write a remote port as rfc2217://{text}.")
    Port(text).identity()  # raises for a malformed URL
    return text


def _wire(text: str) -> str:
    address = parse_serial_address(text)
    Port(address.port).identity()  # raises for a malformed URL
    return str(address)


def _words(command: object) -> object:
    if not isinstance(command, str):
        return command
    words = shlex.split(command)
    if any(word in ("&&", "||", "|") or word.endswith(";") for word in words):
        raise ValueError("""no shell runs it. For several commands, write "sh -c 'ONE && OTHER'".""")
    return words


def _tags(tags: object) -> object:
    if not isinstance(tags, str):
        return tags
    pairs = [word.split("=") for word in tags.replace(",", " ").split()]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError('write the tags like "chip=esp32s3 rack=a", or "name=PLACE" for one place.')
    return {key: value for key, value in pairs}  # noqa: C416


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Wire = Annotated[Text, AfterValidator(_wire)]


class Slot(Table):
    """One board of the rack."""

    name: Annotated[Text, AfterValidator(_name)]
    chip: Annotated[str, _like_the_option(normalise_chip)]
    usb_serial: Text | None = None
    mac: Annotated[str, _like_the_option(normalise_mac)] | None = None
    port: Annotated[Text, AfterValidator(_port)] | None = None
    labgrid: Annotated[dict[Text, Text], BeforeValidator(_tags)] = Field(default_factory=dict)
    uart: Wire | None = None
    sdio: Wire | None = None
    power: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if self.labgrid and (self.address or self.wiring or self.power):
            raise ValueError("labgrid supplies the ports and the power. Keep only name, chip and labgrid.")
        if self.usb_serial and self.port:
            raise ValueError("give usb_serial or port, not both.")
        if self.uart == self.sdio == CONSOLE.port:
            raise ValueError("uart and sdio cannot both use the console. Give one of them its own port.")
        if not (self.labgrid or self.address):
            raise ValueError("say where the board is, with usb_serial, mac, port or labgrid.")
        return self

    @property
    def address(self) -> str | None:
        # The serial number of a chip's own USB port is its MAC address.
        serial_number = self.usb_serial or self.mac
        return self.port or (serial_number and f"usb:{serial_number}")

    @property
    def wiring(self) -> dict[str, str]:
        return {name: address for name in WIRED_TRANSPORTS if (address := getattr(self, name))}

    def lease(self, folder: Path) -> Lease:
        if self.address is None:
            return LabgridLease(self.labgrid)
        return LocalLease(self.address, self.wiring, self.power, folder)


class Inventory(Table):
    """An inventory file."""

    format: Literal[1] = 1
    wait_minutes: float = Field(default=60, ge=0, le=24 * 60)
    boards: tuple[Slot, ...] = Field(min_length=1)


def load_inventory(path: Path) -> Inventory:
    inventory = load_toml(path, Inventory, newest_format=FORMAT)
    boards = inventory.boards
    wires = [parse_serial_address(address) for slot in boards for address in slot.wiring.values()]
    ports = [*(slot.address for slot in boards), *(wire.port for wire in wires if wire != CONSOLE)]
    _refuse_repeats(path, "name", [slot.name for slot in boards])
    _refuse_repeats(path, "MAC address", [slot.mac for slot in boards])
    _refuse_repeats(path, "port", ports, lambda name: Port(name).identity())
    return inventory


def _refuse_repeats(
    path: Path, what: str, values: Sequence[str | None], identity: Callable[[str], str] = str
) -> None:
    seen: dict[str, str] = {}
    for value in filter(None, values):
        if (key := identity(value).lower()) in seen:
            alias = "" if seen[key] == value else f", once as {value}"
            raise ConfigError(f"{path}: boards: the {what} {seen[key]} is listed twice{alias}. Correct one.")
        seen[key] = value

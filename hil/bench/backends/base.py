"""What every way to run a device has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from hil.bench.console.console import ConsoleFeed
from hil.bench.console.crashes import Crash
from hil.bench.image.image import Image
from hil.bench.network import Network


@dataclass(frozen=True)
class BoardInfo:
    """What the reports say about a device."""

    kind: Literal["board", "emulator", "simulator", "command", "url"]
    chip: str | None = None
    port: str | None = None
    mac: str | None = None
    elf_sha256: str | None = None  # only its first digits, when the console is the source
    idf_version: str | None = None
    image_size: int | None = None
    flashed: bool = False


class Listener(Protocol):
    """Where a backend delivers what it hears. It may be called on any thread."""

    feed: ConsoleFeed

    def report_loss(self, cause: str) -> None:
        """The bench has lost the device."""

    def report_crash(self, crash: Crash) -> None:
        """The firmware has crashed in a way that its console does not show as a chip's would."""


class Backend(ABC):
    """How one device is started, reset and heard. Its constructor does all that comes before the boot."""

    stuck_advice = "Switch its power off and on. Add --erase-all if stored data may be the cause."
    can_reset = True
    has_console = True
    announces = False  # the firmware is known to print `@hil ready`
    resets_unseen = False  # a reset is sure to work, though the console may show no boot
    up_at_once = False  # there is no network to join, so nothing to wait for on the console

    def __init__(self, info: BoardInfo, network: Network, image: Image | None = None) -> None:
        if image is not None:
            info = replace(
                info, elf_sha256=image.elf_sha256, idf_version=image.idf_version, image_size=image.size
            )
        self.info, self.network, self.image = info, network, image

    @abstractmethod
    def start(self, listener: Listener) -> None:
        """Deliver the console from now on."""

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Type to the console."""

    @abstractmethod
    def reset(self, while_down: Callable[[], None]) -> None:
        """Start the firmware again. `while_down` is called once it has stopped."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the device."""

    def reopen(self, while_down: Callable[[], None]) -> None:
        """Let go of the device and take it again: the step after a reset that did not help."""
        self.reset(while_down)

    def settle(self) -> None:  # noqa: B027
        """Wait for news that is under way, such as of a connection that has just dropped."""

    def check_start(self, info: BoardInfo) -> None:  # noqa: B027
        """Raise if the first boot, which showed `info`, was not of what the user asked for."""

    def explain_failed_start(self, console: list[str]) -> None:  # noqa: B027
        """Raise a better error than the bench's own, if the console gives one."""

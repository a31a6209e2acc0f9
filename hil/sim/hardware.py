"""What the simulated firmware can reach of its board."""

from abc import ABC, abstractmethod

from hil.sim.chips import CHIPS
from hil.sim.config import Config
from hil.sim.console import Console
from hil.sim.network import Port
from hil.sim.serial_port import make_serial_port


class Hardware(ABC):
    """The console and the ports, which outlive each boot."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.chip = CHIPS[config.chip]
        self.console = Console()
        self.port = Port(config.port)
        self.websocket_port = Port(0)
        self.serial_ports = {"uart": make_serial_port(), "sdio": make_serial_port()}

    @abstractmethod
    def halt(self) -> None:
        """Drop every socket and all state, and stay down."""

    @abstractmethod
    def hang(self) -> None:
        """Stop running, with every socket left open."""

    @abstractmethod
    def restart(self) -> None:
        """Reset from software, as the panic handler does."""

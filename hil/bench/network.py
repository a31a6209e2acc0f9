"""How the board is reached: its place on the network, and its console."""

from collections.abc import Callable
from dataclasses import dataclass, field

from hil.bench.console.console import Console
from hil.errors import BenchError, ConfigError

LOOPBACK = "127.0.0.1"


@dataclass
class Network:
    """One object for the whole run. It is updated in place, since a reboot can bring a new address."""

    host: str | None = None
    announced: dict[str, str] = field(default_factory=dict)
    forwards: dict[int, int] | None = None  # under QEMU: the loopback port for each device port
    only_port: int | None = None  # the port that a command was given, which stands for each device port
    local: bool = False  # the device is a program on this computer, and is reached over loopback alone
    console: Console | None = None

    def reach(self, device_port: int) -> tuple[str, int]:
        """The host and port at which this computer reaches a TCP port of the device."""
        if self.forwards is not None:
            if device_port not in self.forwards:
                raise ConfigError(
                    f"QEMU does not forward the firmware's port {device_port}. "
                    f"Name it with --mcp-endpoint :{device_port}/PATH."
                )
            return LOOPBACK, self.forwards[device_port]
        if self.host is None:
            raise BenchError("The board has printed no IP address.", "Give its address with --mcp-url.")
        return self.host, self.only_port or device_port


Probe = Callable[[Network], bool]

"""How the board is reached: its place on the network, and its console."""

import re
import socket
from collections.abc import Callable
from dataclasses import dataclass, field

from hil.bench.console.console import Console
from hil.bench.mentions import Mention
from hil.errors import BenchError, ConfigError

LOOPBACK = "127.0.0.1"
_LOCAL_PORT = re.compile(r"\w+://(?:127\.|localhost|\[::1\])|/dev/pts/")


@dataclass
class Network:
    """One object for the whole run. It is updated in place, since a reboot can bring a new address."""

    host: str | None = None
    mac: str | None = None  # of the chip, where the bench has asked it
    settled: bool = False  # the host is shown to be the device, so the console no longer decides it
    mentions: list[Mention] = field(default_factory=list)  # in the present boot
    announced: dict[str, str] = field(default_factory=dict)
    forwards: dict[int, int] | None = None  # under QEMU: the loopback port for each device port
    only_port: int | None = None  # the port that a command was given, which stands for each device port
    local: bool = False  # the device is a program on this computer, and is reached over loopback alone
    port_is_local: bool = False  # a program on this computer serves its serial port, so it may be no board
    console: Console | None = None
    listening: Callable[[], list[Mention]] = list  # the sockets of a command, as the system lists them

    def reach(self, device_port: int, host: str | None = None) -> tuple[str, int]:
        """The host and port at which this computer reaches a TCP port of the device."""
        if self.forwards is not None:
            if device_port not in self.forwards:
                raise ConfigError(
                    f"QEMU does not forward the firmware's port {device_port}. "
                    f"Name it with --mcp-endpoint :{device_port}/PATH."
                )
            return LOOPBACK, self.forwards[device_port]
        if (host := host or self.host) is None:
            raise BenchError("The board has printed no IP address.", "Give its address with --mcp-url.")
        is_as_announced = self._announces(self.only_port) and self._announces(device_port)
        return host, device_port if is_as_announced else self.only_port or device_port

    def _announces(self, port: int | None) -> bool:
        return any(re.search(rf":{port}\b", text) for text in self.announced.values())


def is_local_port(name: str) -> bool:
    """Whether a program on this computer serves this serial port."""
    return bool(_LOCAL_PORT.match(name))


def facing(host: str) -> str | None:
    """This computer's address on the way to a host. Connecting a UDP socket sends nothing."""
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((host, 9))
            return str(probe.getsockname()[0])
    except OSError:
        return None


Probe = Callable[[Network], bool]

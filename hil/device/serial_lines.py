"""The serial lines that carry MCP: opened on first use, and held until the device is closed."""

from contextlib import ExitStack

from hil.bench import Console
from hil.config.addresses import CONSOLE, SerialAddress
from hil.errors import BenchError
from hil.transports.serial.line import DEFAULT_BAUD, Line


class Lines:
    """The open serial lines of one device."""

    def __init__(self, console_baud: int | None) -> None:
        self._console_baud = console_baud or DEFAULT_BAUD
        self._open: dict[SerialAddress, Line] = {}
        self._resources = ExitStack()

    def get(self, address: SerialAddress, console: Console | None) -> Line:
        if address not in self._open:
            self._open[address] = self._scheduler(console) if address == CONSOLE else self._open_port(address)
        return self._open[address]

    def unsettle(self) -> None:
        """A boot may have left half a message at either end."""
        for line in self._open.values():
            line.mid_message = True

    def close(self) -> None:
        self._open.clear()
        self._resources.close()

    def _scheduler(self, console: Console | None) -> Line:
        if console is None:
            raise BenchError("stdio needs the board's console.", "Name its serial port with --port.")
        line = Line(console.write, self._console_baud, console.has_ended)
        self._resources.callback(console.subscribe(lambda raw: line.feed(raw + b"\n")))
        return line

    def _open_port(self, address: SerialAddress) -> Line:
        from hil.bench.backends.ports import Port, locked, open_port
        from hil.bench.backends.serial_link import SerialLink

        port, baud = Port.named(address.port), address.baud or DEFAULT_BAUD
        with ExitStack() as resources:
            resources.enter_context(locked(port))
            link = SerialLink(port, resources.enter_context(open_port(port.name, baud)), baud)
            line = Line(link.write, baud)
            link.start(line.feed, lambda _: None)  # a lost port is reported by the next write
            resources.callback(link.close)
            self._resources.push(resources.pop_all())
        return line

"""The serial lines that carry MCP: opened on first use, and held until the device is closed."""

from contextlib import ExitStack

from hil.bench import Console
from hil.config.addresses import CONSOLE, SerialPlace
from hil.errors import BenchError
from hil.transports.serial.line import DEFAULT_BAUD, Line


class Lines:
    def __init__(self, console_baud: int | None) -> None:
        self._console_baud = console_baud or DEFAULT_BAUD
        self._open: dict[SerialPlace, Line] = {}
        self._resources = ExitStack()

    def get(self, place: SerialPlace, console: Console | None) -> Line:
        if place not in self._open:
            self._open[place] = self._share(console) if place == CONSOLE else self._open_port(place)
        return self._open[place]

    def unsettle(self) -> None:
        """A boot may have left half a message at either end."""
        for line in self._open.values():
            line.mid_message = True

    def close(self) -> None:
        self._open.clear()
        self._resources.close()

    def _share(self, console: Console | None) -> Line:
        if console is None:
            raise BenchError("stdio needs the board's console.", "Name its serial port with --port.")
        line = Line(console.write, self._console_baud)
        self._resources.callback(console.subscribe(lambda raw: line.feed(raw + b"\n")))
        return line

    def _open_port(self, place: SerialPlace) -> Line:
        from hil.bench.backends.ports import Port, locked, open_port
        from hil.bench.backends.serial_link import SerialLink

        port, baud = Port.named(place.port), place.baud or DEFAULT_BAUD
        with ExitStack() as resources:
            resources.enter_context(locked(port))
            link = SerialLink(port, resources.enter_context(open_port(port.name, baud)), baud)
            line = Line(link.write, baud)
            link.start(line.feed, lambda _: None)  # a lost port is reported by the next write
            resources.callback(link.close)
            self._resources.push(resources.pop_all())
        return line

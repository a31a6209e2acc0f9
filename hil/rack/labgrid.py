"""A board on another host, lent by labgrid.

`labgrid-client` is run as a program: its fork of pyserial cannot share an environment with esptool.
"""

import ast
import contextlib
import math
import os
import re
import subprocess
from collections.abc import Callable, Mapping
from typing import Any

from hil.bench.commands import COMMAND_SECONDS, run_command
from hil.bench.errors import Unresponsive
from hil.errors import BenchError

CLIENT_VARIABLE = "MCP_HIL_LABGRID_CLIENT"
_ADVICE = (
    f"Check that {CLIENT_VARIABLE} or PATH leads to labgrid-client, and LG_COORDINATOR to the coordinator."
)
_WIRED = ("uart", "sdio")  # the names of the resources that are not the console
_RESOURCE = re.compile(r"^Acquired resource '(.+?)' \(.*\):\n((?: .*\n?)+)", re.MULTILINE)
# An acquired place never expires. This gives it back once its input ends, so also after SIGKILL.
_GIVE_BACK = 'read -r _; "$0" -p "+$1" release; "$0" cancel-reservation "$1"'


def client() -> str:
    return os.path.expanduser(os.environ.get(CLIENT_VARIABLE) or "labgrid-client")


def matching_places(tags: Mapping[str, str]) -> list[str]:
    listing = run_command([client(), "--verbose", "places"], _ADVICE)
    found = []
    for name, facts in re.findall(r"^Place '(.+)':\n((?: .*\n?)*)", listing, re.MULTILINE):
        line = re.search(r"^ +tags: (.*)", facts, re.MULTILINE)
        if set(_pairs(tags)) <= {f"name={name}", *(line[1].split(", ") if line else ())}:
            found.append(name)
    if not found:  # labgrid would keep such a reservation waiting for ever
        raise BenchError(
            f"No labgrid place has the tags {' '.join(_pairs(tags))}.",
            "Correct the inventory, or tag a place: labgrid-client -p PLACE set-tags KEY=VALUE.",
        )
    return found


def _pairs(tags: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in tags.items()]


class LabgridLease:
    """A labgrid place, reserved and acquired for this run."""

    def __init__(self, tags: Mapping[str, str]) -> None:
        self._tags = tags
        self._token = ""
        self._keeper: subprocess.Popen[bytes] | None = None
        self._resources: dict[str, dict[str, Any]] = {}

    @property
    def has_power_switch(self) -> bool:
        return any(re.search("Power|PDU|GPIO", resource["cls"]) for resource in self._resources.values())

    def take(self, waiting: Callable[[], None]) -> None:
        matching_places(self._tags)
        reserved = run_command([client(), "reserve", *_pairs(self._tags)], _ADVICE)
        if (token := re.search(r"^Reservation '(\w+)'", reserved, re.MULTILINE)) is None:
            raise BenchError("labgrid-client made no reservation.", _ADVICE)
        self._token = token[1]
        self._keeper = subprocess.Popen(
            ["/bin/sh", "-c", _GIVE_BACK, client(), self._token],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        if "state: waiting" in reserved:
            run_command([client(), "wait", self._token], _ADVICE, seconds=math.inf, meanwhile=waiting)
        self._on_place("acquire")
        self._look()

    def port(self) -> str:
        ports = [port for name, port in self._serial_ports().items() if name not in _WIRED]
        if len(ports) != 1:
            raise (BenchError if ports else Unresponsive)(
                f"The labgrid place offers {len(ports)} serial ports that could be the console.",
                "Check that the board is plugged into its exporter. Name its other ports uart and sdio, "
                "with labgrid-client add-named-match.",
            )
        return ports[0]

    def wiring(self) -> dict[str, str]:
        return {
            name: f"{port}@{self._resources[name]['params'].get('speed', 115200)}"
            for name, port in self._serial_ports().items()
            if name in _WIRED
        }

    def cycle_power(self) -> None:
        self._on_place("power", "cycle")
        for _ in range(5):  # the exporter serves a USB port that has come back on a new TCP port
            self._look()
            if any(name not in _WIRED for name in self._serial_ports()):
                return

    def close(self) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper:
            with contextlib.suppress(subprocess.TimeoutExpired):
                keeper.communicate(timeout=COMMAND_SECONDS)

    def _on_place(self, *words: str) -> str:
        advice = "Check the place's exporter and resources: labgrid-client -p PLACE show."
        return run_command([client(), "-p", f"+{self._token}", *words], advice)

    def _look(self) -> None:
        shown = _RESOURCE.findall(self._on_place("show"))
        try:
            self._resources = {name: ast.literal_eval(facts.strip()) for name, facts in shown}
        except (SyntaxError, ValueError):
            raise BenchError("The output of labgrid-client show is unreadable.", "Use labgrid 26.") from None

    def _serial_ports(self) -> dict[str, str]:
        return {
            name: _url(resource["params"])
            for name, resource in self._resources.items()
            if resource["cls"] == "NetworkSerialPort" and resource["avail"] and resource["params"].get("port")
        }


def _url(params: dict[str, Any]) -> str:
    place = f"{params['host']}:{params['port']}"
    # labgrid's own driver does not wait for ser2net to confirm a change of RTS or DTR either.
    return f"socket://{place}" if params.get("protocol") == "raw" else f"rfc2217://{place}?ign_set_control"

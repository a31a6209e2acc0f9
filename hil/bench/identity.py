"""Evidence that a host on the network is the board on this bench."""

import contextlib
import select
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ARP_TABLE = Path("/proc/net/arp")
_ETHERNET_OFFSET = 3  # an ESP32's station has the base MAC address, and its Ethernet that plus this
_SILENCE_SECONDS = 1.2  # past the first repeat of a SYN, so that one lost packet is no silence
_WATCH_SECONDS = 1.0
_HOLD_SECONDS = 0.2
_FRESH_SECONDS = 2.0  # a server may close a connection that has been idle for longer


def is_open(host: str, port: int, timeout: float = _SILENCE_SECONDS) -> bool:
    try:
        socket.create_connection((host, port), timeout).close()
    except OSError:
        return False
    return True


def has_mac(host: str, base_mac: str | None) -> bool:
    """By this computer's ARP table, which knows the hosts on its own subnets that it has just talked to."""
    if base_mac is None or not ARP_TABLE.exists():
        return False
    base = int(base_mac.replace(":", ""), 16)
    ours = {f"{base + offset:012x}" for offset in (0, _ETHERNET_OFFSET)}
    rows = (line.split() for line in ARP_TABLE.read_text().splitlines())
    return any(row[0] == host and row[3].replace(":", "").lower() in ours for row in rows)


@contextlib.contextmanager
def watching(host: str, port: int) -> Iterator[Callable[[], bool]]:
    """Enter it before a reset. Call what it gives right after the pulse: did that server go down?

    A server that is back at once has still dropped the connection that we held.
    """
    try:
        held = socket.create_connection((host, port), _SILENCE_SECONDS)
    except OSError:
        yield lambda: False  # it was down already, so its silence would prove nothing
        return
    with held:
        fresh_until = time.monotonic() + _FRESH_SECONDS
        keeps_idle = not select.select([held], [], [], _HOLD_SECONDS)[0]

        def went_down() -> bool:
            deadline = time.monotonic() + _WATCH_SECONDS
            with held:
                while is_open(host, port):
                    if keeps_idle and time.monotonic() < fresh_until and _is_closed(held):
                        return True
                    if time.monotonic() > deadline:
                        return False
                    time.sleep(_HOLD_SECONDS)
            return True

        yield went_down


def _is_closed(connection: socket.socket) -> bool:
    try:
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(1, socket.MSG_PEEK)
    except OSError:
        return True

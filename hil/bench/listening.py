"""The TCP ports on which a program that we started is listening."""

import contextlib
from collections.abc import Iterator

import psutil

from hil.bench.mentions import Mention, is_loopback


def listening_ports(pid: int) -> list[Mention]:
    """Of a process and its descendants. Only those that IPv4 loopback reaches."""
    found = dict.fromkeys(_sockets(pid))
    return [Mention(host, port, source=f"socket#{n}") for n, (host, port) in enumerate(found)]


def _sockets(pid: int) -> Iterator[tuple[str | None, int]]:
    try:
        root = psutil.Process(pid)
        processes = [root, *root.children(recursive=True)]
    except psutil.Error:
        return
    for process in processes:
        with contextlib.suppress(psutil.Error):
            for each in sorted(process.net_connections("tcp"), key=lambda each: each.fd):
                if each.status != psutil.CONN_LISTEN:
                    continue
                host = each.laddr.ip.removeprefix("::ffff:")
                if host in ("0.0.0.0", "::"):
                    yield None, each.laddr.port
                elif ":" not in host and is_loopback(host):
                    yield host, each.laddr.port

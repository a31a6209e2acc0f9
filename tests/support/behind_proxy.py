"""With MCP_TESTS_DELAY_MS=30, runs reach their device through the delaying proxy, and keep its console."""

import contextlib
import functools
import socket

from benchmarks.delaying_proxy import DelayingProxy


def install(round_trip):
    """For the rest of this process."""
    connect, proxies = socket.create_connection, contextlib.ExitStack()

    @functools.cache
    def proxy_for(port):
        return proxies.enter_context(DelayingProxy(port, round_trip).serving())

    def through_proxy(address, *arguments, **options):
        return connect(("127.0.0.1", proxy_for(int(address[1]))), *arguments, **options)

    socket.create_connection = through_proxy

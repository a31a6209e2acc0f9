"""A client on the official `mcp` package, behind a console on a loopback port, as firmware would be.

It obeys `go URL TIMEOUT_MS TOKEN`, and prints `finished` after each visit.
"""

import contextlib
import logging
import socket
import sys

import anyio
import httpx2
from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError


def plain_http(**options):
    """With no certificates, which take longer to load than a visit does."""
    return httpx2.AsyncClient(verify=False, trust_env=False, **options)


async def roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///data")])


async def walk(list_page, member):
    page = await list_page()
    items = getattr(page, member)
    while page.next_cursor is not None:
        page = await list_page(cursor=page.next_cursor)
        items += getattr(page, member)
    return items


async def tour(url, seconds, token):
    async with plain_http(headers={"Authorization": f"Bearer {token}"}) as http:
        transport = (
            sse_client(url, httpx_client_factory=plain_http)
            if "--sse" in sys.argv
            else streamable_http_client(url, http_client=http)
        )
        mode = "legacy" if "--sse" in sys.argv else "auto"
        async with Client(
            transport, read_timeout_seconds=seconds, list_roots_callback=roots, mode=mode
        ) as client:
            offered = client.server_capabilities
            try:
                if offered.tools:
                    await client.call_tool((await walk(client.list_tools, "tools"))[0].name, {})
                if offered.resources:
                    await client.read_resource((await walk(client.list_resources, "resources"))[0].uri)
                if offered.prompts:
                    await client.get_prompt((await walk(client.list_prompts, "prompts"))[0].name)
            except SessionNotFoundError:  # the package leaves the new session to its caller
                return False
    return True


def serve(console):
    for line in console:
        if line.startswith("go "):
            _, url, milliseconds, token = line.split()
            with contextlib.suppress(Exception):
                any(anyio.run(tour, url, int(milliseconds) / 1000, token) for _ in range(2))
            print("finished", file=console, flush=True)


if __name__ == "__main__":
    logging.disable()
    with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
        while True:
            with listener.accept()[0] as connection, contextlib.suppress(OSError):
                serve(connection.makefile("rw"))

"""On `connect URL TIMEOUT_MS [TOKEN]`, tours that server and prints each outcome."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import Any

from hil.sim.client.link import Link, Lost, SessionEnded
from hil.sim.engine.jsonrpc import Json
from hil.sim.heap import Heap

REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
MAX_PAGES = 2000
_CONNECT = re.compile(r"connect (\S+) ([1-9]\d{0,8})(?: (\S+))?")


class McpClient:
    """The simulated client firmware."""

    def __init__(self, heap: Heap, report: Callable[[str], None]) -> None:
        self.link = Link()
        self._heap, self._report = heap, report
        self._commands: asyncio.Queue[str] | None = None

    def offer(self, line: str) -> None:
        if self._commands is not None and line and not line.startswith("@"):
            self._commands.put_nowait(line)

    async def run(self, address: str) -> None:
        self._commands = asyncio.Queue()
        self._report(f"@hil ready ip={address} power_save=none role=client")
        while True:
            if command := _CONNECT.fullmatch(await self._commands.get()):
                await self.visit(command[1], int(command[2]) / 1000, command[3] or "")
                self._report(f"@hil client done heap={self._heap.free()}")
            else:
                self._report("@hil client usage: connect URL TIMEOUT_MS [TOKEN]")

    async def visit(self, url: str, timeout: float, token: str) -> None:
        async with self.link.open(url, timeout, token):
            with contextlib.suppress(Lost):
                try:
                    await self.tour()
                except SessionEnded:
                    await self.start_again()
            await self.link.end_session()

    async def start_again(self) -> None:
        self.link.forget_session()
        await self.tour()

    async def tour(self) -> None:
        if (capabilities := await self.handshake()) is None:
            return
        listener = asyncio.create_task(self.link.listen())
        try:
            await self.use(capabilities)
        finally:
            listener.cancel()

    async def handshake(self) -> Json | None:
        """The server's capabilities, unless there is no going on with it."""
        identity = {"name": "mcp_client", "version": "simulator"}
        params = {"protocolVersion": REVISIONS[0], "capabilities": {"roots": {}}, "clientInfo": identity}
        server = await self.ask("initialize", params)
        if not self.supports(server.get("protocolVersion")):
            return None
        self.link.revision = server["protocolVersion"]
        await self.confirm()
        return _object(server.get("capabilities"))

    def supports(self, revision: object) -> bool:
        return revision in REVISIONS

    async def confirm(self) -> None:
        await self.link.tell({"method": "notifications/initialized"})

    async def use(self, capabilities: Json) -> None:
        if "tools" in capabilities:
            for tool in await self.walk("tools/list", "tools"):
                harmless = _object(tool.get("annotations")).get("readOnlyHint") is True
                if harmless and not _object(tool.get("inputSchema")).get("required"):
                    await self._use("tools/call", tool, "name")
                    break
        if "resources" in capabilities:
            for resource in (await self.walk("resources/list", "resources"))[:1]:
                await self._use("resources/read", resource, "uri")
            await self.walk("resources/templates/list", "resourceTemplates")
        if "prompts" in capabilities:
            for prompt in await self.walk("prompts/list", "prompts"):
                if not any(argument.get("required") for argument in _objects(prompt.get("arguments"))):
                    await self._use("prompts/get", prompt, "name")
                    break

    async def walk(self, method: str, member: str) -> list[Json]:
        items: list[Json] = []
        params: Json = {}
        for _ in range(MAX_PAGES):
            page = await self.ask(method, params)
            items += _objects(page.get(member))
            if not isinstance(cursor := self.next_cursor(page), str):
                break
            params = {"cursor": cursor}
        return items

    def next_cursor(self, page: Json) -> object:
        return page.get("nextCursor")

    async def ask(self, method: str, params: Json) -> Json:
        """The result, which is empty after an error."""
        try:
            response = await self.link.request(method, params)
        except Lost as error:
            self._report(f"@hil client {method} failed {error}")
            raise
        code = _object(response.get("error")).get("code")
        self._report(f"@hil client {method} " + ("ok" if "result" in response else f"error {code!a:.20}"))
        return _object(response.get("result"))

    async def _use(self, method: str, item: Json, key: str) -> None:
        if isinstance(item.get(key), str):
            await self.ask(method, {key: item[key]})


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

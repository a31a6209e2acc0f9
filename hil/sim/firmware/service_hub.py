"""The reference firmware `service_hub`. Its tools are described by the real firmware's own files."""

import functools
import json
from collections.abc import Callable

from hil.data import FIRMWARE
from hil.sim.engine.core import Engine, Handler
from hil.sim.engine.jsonrpc import Json, to_text
from hil.sim.engine.pages import Pages
from hil.sim.engine.revisions import REVISIONS
from hil.sim.engine.session import Call
from hil.sim.engine.tools import Tool, ToolError, Tools, text
from hil.sim.firmware.control import Control
from hil.sim.firmware.probes import STACK_HEADROOM
from hil.sim.heap import Heap


class ServiceHub:
    """The tools of `service_hub`."""

    def __init__(self, engine: Engine, heap: Heap) -> None:
        engine.server_info = {"name": "mcp-hil-simulator", "version": "1.0.0"}
        engine.revisions = [REVISIONS[0]]
        self.max_listed = 64
        self.result_bytes = 4096
        """With the NUL that ends it."""
        self.control = Control()
        self._engine = engine
        self._volume = 50
        pages = Pages()
        pages.sizes["tools"] = 1000
        self.tools = Tools(engine, pages)
        engine.handlers["tools/list"] = functools.partial(self._list, engine.handlers["tools/list"])
        self._answers: dict[str, Callable[[Json], str]] = {
            "self.get_device_status": lambda _: to_text({"audio_speaker": {"volume": self._volume}}),
            "self.audio_speaker.set_volume": self._set_volume,
            "hil.echo_string": lambda arguments: to_text({"value": arguments["value"]}),
            "hil.reply": lambda arguments: "x" * int(arguments["bytes"]),
            "hil.fail": _fail,
            "hil.memory": lambda _: to_text(heap.figures() | {"stack_headroom": STACK_HEADROOM}),
            "hil.announce": lambda _: self.announce(),
            **{name: functools.partial(self._take_step, name) for name in self.control.steps},
        }
        files = sorted((FIRMWARE / "service_hub/main/tools").glob("*.json"))
        self._built_in = [
            Tool(each["name"], each["description"], self._run, each["inputSchema"])
            for file in files
            for each in json.loads(file.read_bytes())
        ]
        self.tools.add(*self._built_in)

    def announce(self) -> str:
        for session in self._engine.sessions:
            self._engine.announce(session, "notifications/tools/list_changed")
        return "true"

    def offer(self, names: list[str]) -> None:
        """Serves these tools beside the built-in ones."""
        before, self.tools.by_name = list(self.tools.by_name), {}
        self.tools.add(*self._built_in, *(Tool(name, "", self._run, {"type": "object"}) for name in names))
        if list(self.tools.by_name) != before:
            self.tools_changed()

    def tools_changed(self) -> None:
        self.announce()

    def _take_step(self, tool: str, arguments: Json) -> str:
        report, manager = self.control.take(tool, arguments), self.control.manager
        served = [] if manager.auto_start else manager.entries
        self.offer([name for entry in served for name in entry.tools or ()])
        return to_text(report)

    def _set_volume(self, arguments: Json) -> str:
        self._volume = arguments["volume"]
        return "true"

    async def _list(self, list_all: Handler, call: Call) -> Json:
        return {"tools": (await list_all(call))["tools"][: self.max_listed]}

    async def _run(self, call: Call, arguments: Json) -> Json:
        name = call.params["name"]
        if owner := self.control.manager.owner(name):
            answer = to_text({"service": owner.name, "tool": name, "arguments": arguments})
        else:
            answer = self._answers[name](arguments)
        if len(answer.encode(errors="replace")) >= self.result_bytes:
            raise ToolError("The result is too long.")
        return text(answer)


def _fail(arguments: Json) -> str:
    raise ToolError("This tool always fails.")

"""The reference firmware `mcp_server`."""

from dataclasses import replace

from hil.sim.engine.client_tasks import ClientTasks
from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import Json, to_text
from hil.sim.engine.pages import Pages
from hil.sim.engine.prompts import Completions, Prompt, Prompts
from hil.sim.engine.reporting import Reporting
from hil.sim.engine.requests import Requests
from hil.sim.engine.resources import Resource, Resources
from hil.sim.engine.session import Call
from hil.sim.engine.tasks import Tasks
from hil.sim.engine.tools import Tool, Tools, object_schema, text
from hil.sim.firmware.appliance import THEMES, Appliance
from hil.sim.firmware.media import AUDIO, IMAGE, PNG
from hil.sim.firmware.probes import Probes
from hil.sim.firmware.questions import Questions
from hil.sim.heap import Heap

STATUS = "device://status"
UNLOCKED = "hil.unlocked"


class McpServer:
    """The tools, resources and prompts of `mcp_server`."""

    def __init__(self, engine: Engine, heap: Heap) -> None:
        engine.server_info = {"name": "mcp-hil-simulator", "title": "Simulated device", "version": "1.0.0"}
        self._engine = engine
        self.pages = Pages()
        self.tools = Tools(engine, self.pages)
        self.tasks = Tasks(engine, self.tools, self.pages)
        self.requests = Requests(engine, self.tasks)
        self.client_tasks = ClientTasks(self.requests)
        self.questions = Questions(engine, self.requests, self.client_tasks)
        self.resources = Resources(engine, self.pages)
        self.prompts = Prompts(engine, self.pages)
        self.completions = Completions(engine, self.prompts, self.resources)
        self.reporting = Reporting(engine)
        self.appliance = Appliance(on_change=lambda: self.resources.updated(STATUS))
        heap.holders.append(self.tasks.bytes_held)

        self.tools.add(*self.appliance.tools(), *self._own_tools(), *Probes(self.reporting, heap).tools())
        self.tools.add(Tool("hil.unlock", "Offer one more tool and prompt.", self._unlock, object_schema()))
        self.resources.all += self._resources()
        self.prompts.all += self._prompts()
        self.completions.values = {
            "theme": THEMES,
            "device": ["screen", "audio", "all"],
            "id": [str(number) for number in range(128)],
        }

    def _own_tools(self) -> list[Tool]:
        return [
            Tool(
                "self.resource.touch_status",
                "Announce that the status changed.",
                self._touch,
                object_schema(),
            ),
            *self.questions.tools(),
        ]

    async def _touch(self, call: Call, arguments: Json) -> Json:
        self.resources.updated(STATUS)
        self.resources.list_changed()
        return text("true")

    async def _unlock(self, call: Call, arguments: Json) -> Json:
        """Nothing is ever taken away, so a list that a client holds stays usable."""
        if UNLOCKED not in self.tools.by_name:
            self.tools.add(replace(self.tools.by_name["self.get_device_status"], name=UNLOCKED))
            self.prompts.all.append(replace(self.prompts.find("status.attachments"), name=UNLOCKED))
        for session in self._engine.sessions:
            self._engine.announce(session, "notifications/tools/list_changed")
            self._engine.announce(session, "notifications/prompts/list_changed")
        return text("true")

    def _resources(self) -> list[Resource]:
        def reading(id: str) -> Json:
            return {"text": to_text({"id": id, "value": 21})}

        return [
            Resource(STATUS, "status", "application/json", lambda: {"text": self.appliance.status()}),
            Resource("device://about", "about", "text/plain", lambda: {"text": "A simulated device."}),
            Resource("device://logo", "logo", "image/png", lambda: {"blob": PNG}),
            Resource("device://sensors/{id}", "sensor", "application/json", reading),
            Resource("device://pins/{id}", "pin", "application/json", reading),
            Resource("device://frames/{id}", "frame", "image/png", lambda id: {"blob": PNG}),
        ]

    def _prompts(self) -> list[Prompt]:
        def summary(arguments: Json) -> list[Json]:
            part = to_text(arguments.get("device", "all"))
            return [{"type": "text", "text": f"Summarize the part {part} of {self.appliance.status()}"}]

        def preview(arguments: Json) -> list[Json]:
            return [{"type": "text", "text": f"Describe the theme {to_text(arguments['theme'])}."}]

        def attachments(arguments: Json) -> list[Json]:
            return [IMAGE, AUDIO, {"type": "resource", "resource": self.resources.contents(STATUS)}]

        return [
            Prompt("status.summary", "Summarize the status.", summary, {"device": False}),
            Prompt("theme.preview", "Describe a theme.", preview, {"theme": True}),
            Prompt("status.attachments", "A picture, a sound and the status.", attachments),
        ]

"""The control tools of the service_hub firmware, which docs/service.md describes."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel, ValidationError

from hil.client.reply import Reply, objects
from hil.client.session import ClientSession
from hil.errors import Blocked, SkipCheck
from hil.wire.jsonrpc import Json

SERVICE = [pytest.mark.service, pytest.mark.mcp_firmware("service_hub")]

OK = "ESP_OK"
INVALID_STATE = "ESP_ERR_INVALID_STATE"
NOT_FOUND = "ESP_ERR_NOT_FOUND"
HOOK_ERROR = "ESP_ERR_INVALID_CRC"
STATE_CHANGED, ANY_EVENT = 65534, 65535
SUBJECTS = 16
INBOX_DEPTH = 4

# The operations that lead to each state. For ERROR, the last of them fails.
_PATHS = {
    "UNINITIALIZED": ["init", "deinit"],
    "INITIALIZED": ["init"],
    "RUNNING": ["init", "start"],
    "PAUSED": ["init", "start", "pause"],
    "ERROR": ["init", "start"],
}


class Status(BaseModel):
    """What the hub says of one service."""

    state: str = "UNINITIALIZED"
    running: bool = False
    last_error: str = OK


class Report(BaseModel):
    """What came of one step on the hub."""

    result: str
    trace: list[str]
    services: dict[str, Status]
    registered: int

    def status(self, service: int = 0) -> Status:
        return self.services.get(f"svc{service}", Status())

    def state(self, service: int = 0) -> str:
        return self.status(service).state

    def lines(self, *kinds: str, service: int = 0) -> list[str]:
        """The trace of one service, without its name. Only what starts with one of `kinds`."""
        lines = (line.partition(" ") for line in self.trace)
        return [rest for name, _, rest in lines if name == f"svc{service}" and rest.startswith(kinds)]

    def found(self) -> str | None:
        return next((line.removesuffix(" found") for line in self.trace if line.endswith(" found")), None)


@dataclass(repr=False)
class Hub:
    """Drives the service hub through its tools."""

    mcp: ClientSession
    offers_tools: bool = False  # whether a step may have changed the list of tools

    def __repr__(self) -> str:
        return "hub"

    def require(self) -> None:
        if not self.mcp.declares("tools") or all(tool["name"] != "hub.reset" for tool in self.mcp.tools()):
            raise SkipCheck("it needs the hub.* control tools: add --mcp-firmware service_hub")

    def call(self, tool: str, arguments: Json | None = None) -> Reply:
        return self.mcp.call_tool(tool, arguments)

    def step(self, name: str, **arguments: object) -> Report:
        reply = self.call(f"hub.{name}", arguments)
        if reply.refused:
            raise Blocked(f"hub.{name} got {reply.summary}.", requirement="service.control")
        try:
            return Report.model_validate_json(reply.text.encode(errors="replace"))
        except ValidationError:
            raise Blocked(f"hub.{name} did not return a report.", requirement="service.control") from None

    def operate(self, operation: str, service: int = 0, *, failing: bool = False) -> Report:
        if failing:
            self.step("sabotage", service=service, operation=operation)
        report = self.step("operate", service=service, operation=operation)
        if failing:
            self.step("sabotage", service=service, operation="none")
        return report

    def bring_to(self, state: str, service: int = 0) -> None:
        *first, last = _PATHS[state]
        for operation in first:
            self.operate(operation, service)
        if (reached := self.operate(last, service, failing=state == "ERROR").state(service)) != state:
            requirement = "service.failing-hook" if state == "ERROR" else "service.transitions"
            raise Blocked(f"The way to {state} ends in {reached}.", requirement=requirement)

    def event(self, action: str, event: int = 0, payload: int = 0, service: int = 0) -> Report:
        return self.step("event", service=service, action=action, event=event, payload=payload)

    def register(self, service: int = 0, **options: object) -> Report:
        self.offers_tools |= "tools" in options
        return self.step("register", service=service, **options)

    def add(self, service: int = 0, state: str = "INITIALIZED", **options: object) -> Report:
        """Brings a service to a state and registers it, for a check of something else."""
        self.bring_to(state, service)
        if (report := self.register(service, **options)).result != OK:
            raise Blocked(f"Registering a service gave {report.result}.", requirement="service.registration")
        return report

    def listed(self) -> list[str]:
        pages = self.mcp.pages("tools/list")
        return [str(tool.get("name")) for page in pages for tool in objects(page.get("tools"))]


def tool_name(service: int, tool: int = 0) -> str:
    return f"hub.svc{service}.tool{tool}"


def shown(lines: list[str]) -> str:
    return ", ".join(lines) or "nothing"

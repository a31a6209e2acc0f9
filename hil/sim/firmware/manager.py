"""The service manager, as ESP Service documents it."""

from dataclasses import dataclass, field

from hil.sim.firmware.services import INVALID_STATE, NOT_FOUND, OK, Lifecycle, Service


@dataclass
class Registration:
    """A service as the manager has registered it."""

    service: Service
    category: str | None = None
    tools: list[str] | None = field(default_factory=list)
    """None for a description that is not JSON."""
    skips: tuple[str, ...] = ()
    """The batch operations that leave it alone."""


class Manager:
    """The simulated service manager."""

    def __init__(self, lifecycle: Lifecycle) -> None:
        self.max_services = 16
        self.max_tools = 32
        self.auto_start = False
        self.entries: list[Registration] = []
        self._lifecycle = lifecycle

    def register(self, entry: Registration) -> str:
        if any(each.service is entry.service for each in self.entries):
            return INVALID_STATE
        if len(self.entries) >= self.max_services:
            return "ESP_ERR_NO_MEM"
        if entry.tools is None:
            return "ESP_FAIL"
        del entry.tools[self.max_tools :]
        self.entries.append(entry)
        if self.auto_start:
            self._lifecycle.operate(entry.service, "start")
        return OK

    def unregister(self, service: Service) -> str:
        before = self.entries
        self.entries = [entry for entry in before if entry.service is not service]
        return OK if len(self.entries) < len(before) else NOT_FOUND

    def named(self, name: str) -> list[Service]:
        return [entry.service for entry in self.entries if entry.service.name == name]

    def in_category(self, category: str) -> list[Service]:
        return [entry.service for entry in self.entries if entry.category == category]

    def owner(self, tool: str) -> Service | None:
        return next((entry.service for entry in self.entries if tool in (entry.tools or ())), None)

    def batch(self, operation: str) -> list[Service]:
        return [entry.service for entry in self.entries if operation not in entry.skips]

    def operate_all(self, operation: str) -> str:
        results = {self._lifecycle.operate(service, operation) for service in self.batch(operation)}
        return next(iter(results - {OK, INVALID_STATE}), OK)

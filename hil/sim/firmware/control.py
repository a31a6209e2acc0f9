"""The `hub.*` tools: each takes one step, and reports what came of it."""

from collections.abc import Callable

from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.tools import ToolError
from hil.sim.firmware.manager import Manager, Registration
from hil.sim.firmware.services import NOT_FOUND, OK, Events, Lifecycle, Service

SUBJECTS = 16
MAX_SUBSCRIPTIONS = 8
RIVALS = 3
BUILT_IN = ("control", "probe", "speaker")


class Control:
    """The tools that drive the service manager."""

    def __init__(self) -> None:
        self.trace: list[str] = []
        self.events = Events(self.trace.append)
        self.lifecycle = Lifecycle(self.events, self.trace.append)
        self.manager = Manager(self.lifecycle)
        self.subjects: list[Service] = []
        self.steps: dict[str, Callable[[Json], str]] = {
            "hub.reset": self._reset,
            "hub.operate": self._operate,
            "hub.sabotage": self._sabotage,
            "hub.event": self._event,
            "hub.register": self._register,
            "hub.unregister": lambda arguments: self.manager.unregister(self._subject(arguments)),
            "hub.find": self._find,
            "hub.start_all": lambda _: self.manager.operate_all("start"),
            "hub.stop_all": lambda _: self.manager.operate_all("stop"),
            "hub.contend": self._contend,
        }
        self._reset({})

    def take(self, tool: str, arguments: Json) -> Json:
        self.trace.clear()
        result = self.steps[tool](arguments)
        services = {each.name: self.describe(each) for each in self.subjects if each.exists}
        count = len(self.manager.entries)
        return {"trace": [*self.trace], "services": services, "result": result, "registered": count}

    def describe(self, service: Service) -> Json:
        return {
            "state": service.state,
            "running": service.state == "RUNNING",
            "last_error": service.last_error,
        }

    def play_round(self, rival: Service) -> bool:
        registered = self.manager.register(Registration(rival, tools=[rival.name])) == OK
        found = self.manager.named(rival.name) == [rival] and self.manager.owner(rival.name) is rival
        return self.manager.unregister(rival) == OK and registered and found

    def _subject(self, arguments: Json) -> Service:
        return self.subjects[int(arguments["service"])]

    def _born_subject(self, arguments: Json) -> Service:
        if not (service := self._subject(arguments)).born:
            raise ToolError("The service has never been initialised.")
        return service

    def _reset(self, arguments: Json) -> str:
        self.subjects = [Service(f"svc{index}") for index in range(SUBJECTS)]
        self.manager.auto_start = arguments.get("auto_start", False)
        built_in = () if self.manager.auto_start else BUILT_IN
        self.manager.entries = [Registration(Service(name), skips=("start", "stop")) for name in built_in]
        return OK

    def _operate(self, arguments: Json) -> str:
        self._subject(arguments).born |= arguments["operation"] == "init"
        service = self._born_subject(arguments)
        if arguments["operation"] == "init" and service.exists:
            raise ToolError("The service is initialised already.")
        return self.lifecycle.operate(service, arguments["operation"])

    def _sabotage(self, arguments: Json) -> str:
        self._subject(arguments).sabotaged = arguments["operation"]
        return OK

    def _event(self, arguments: Json) -> str:
        service = self._born_subject(arguments)
        action, event = arguments["action"], arguments.get("event", 0)
        if action == "publish":
            return self.events.publish(service, event, arguments.get("payload", 0))
        if action == "unsubscribe":
            return self.events.unsubscribe(service, event)
        if action == "drain":
            return self.events.drain(service)
        if service.subscribed_since_init == MAX_SUBSCRIPTIONS:
            raise ToolError("The service has too many subscriptions.")
        result = self.events.subscribe(service, event, action)
        service.subscribed_since_init += result == OK
        return result

    def _register(self, arguments: Json) -> str:
        service = self._born_subject(arguments)
        tools = [f"hub.{service.name}.tool{index}" for index in range(int(arguments.get("tools", 0)))]
        skips = tuple(operation for operation in ("start", "stop") if arguments.get(f"skip_{operation}"))
        described = None if arguments.get("bad_json") else tools
        return self.manager.register(Registration(service, arguments.get("category"), described, skips))

    def _find(self, arguments: Json) -> str:
        if "index" in arguments:
            found = self.manager.in_category(arguments["key"])[int(arguments["index"]) :]
        else:
            found = self.manager.named(arguments["key"])
        self.trace += [f"{service.name} found" for service in found[:1]]
        return OK if found else NOT_FOUND

    def _contend(self, arguments: Json) -> str:
        for rival in (Service(f"rival{index}") for index in range(RIVALS)):
            right = sum(self.play_round(rival) for _ in range(int(arguments["rounds"])))
            self.trace.append(f"{rival.name} right {right}")
        return OK

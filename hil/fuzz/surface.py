"""What a device offers, and one plain message for each thing that can be asked of it."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hil.arguments.generate import UNUSABLE, Examples
from hil.arguments.json_schema import Schema, schema_of
from hil.arguments.reserved_hosts import stand_ins
from hil.client.reply import objects
from hil.client.rules.messages import declares
from hil.client.session import LISTS, initialize_params
from hil.client.tool_policy import NO_SUCH_TOOL, is_marked_read_only
from hil.fuzz.spans import Path
from hil.fuzz.steps import ID, MAIN, SIDE, STRANGER, TASK, Step
from hil.json_values import as_object
from hil.wire import jsonrpc, stateless
from hil.wire.jsonrpc import Json, dig

MAX_ITEMS = 40  # resources, templates and prompts, of each
ARGUMENTS: Path = ("params", "arguments")
VARIABLE = re.compile(r"\{[+#./;?&]?([^{}]*)\}")
CLIENT_CAPABILITIES: Json = {"roots": {"listChanged": True}, "sampling": {}, "elicitation": {}}
_MAX_READ = 5  # resources and prompts, of each
_SUBSCRIBING = ("resources/subscribe", "resources/unsubscribe")


@dataclass(frozen=True)
class Tool:
    """An allowed tool, as the fuzzer calls it."""

    name: str
    listing: Json
    arguments: Json  # valid ones, if we have any
    time_units: dict[str, float] = field(default_factory=dict)  # seconds, for arguments that are durations

    @cached_property
    def schema(self) -> Schema:
        root = self.listing.get("inputSchema")
        return schema_of(as_object(root))

    @property
    def task_support(self) -> object:
        return dig(self.listing, "execution", "taskSupport")

    @cached_property
    def optional(self) -> Json:
        """A plain value for each argument that `arguments` leaves out."""
        found: Json = {}
        with contextlib.suppress(*UNUSABLE):
            examples = Examples(self.schema)
            for node in examples.alternatives(self.schema.root):
                for name, member in node.get("properties", {}).items():
                    if name not in self.arguments:
                        found.update((name, v) for v in itertools.islice(examples.of(member, name), 1))
        return found


@dataclass(frozen=True)
class Template:
    """A plain message. The values at and below `focus` are the ones to vary."""

    message: Json
    focus: Path = ("params",)
    client: int = MAIN
    own: bool = False  # the focus is handled by the firmware's own code, not its SDK's
    tool: Tool | None = None
    around: tuple[str, str] | None = None  # what stays before and after the text at the focus

    @cached_property
    def payload(self) -> bytes:
        return jsonrpc.encode(self.message)

    def step(self, payload: bytes | None = None) -> Step:
        return Step("send", self.payload if payload is None else payload, self.client)


@dataclass
class Surface:
    """The requests that a device can be sent."""

    revision: str
    capabilities: Json = field(default_factory=dict)
    tools: list[Tool] = field(default_factory=list)  # the allowed ones
    resources: list[Json] = field(default_factory=list)
    resource_templates: list[Json] = field(default_factory=list)
    prompts: list[Json] = field(default_factory=list)
    idle_method: str = "ping"
    fields: Json = field(default_factory=dict)  # of each request's _meta, in a revision without a handshake

    def request(self, method: str, params: Json | None = None) -> Json:
        return jsonrpc.request(ID, method, params)

    def call(self, tool: Tool, arguments: object, *, as_task: bool = False) -> Json:
        task = {"task": {"ttl": 1000}} if as_task or tool.task_support == "required" else {}
        return self.request("tools/call", {"name": tool.name, "arguments": arguments, **task})

    def tool_named(self, name: object) -> Tool | None:
        return next((tool for tool in self.tools if tool.name == name), None)

    @cached_property
    def idle(self) -> bytes:
        return jsonrpc.encode(self.request(self.idle_method))

    @cached_property
    def uris(self) -> list[str]:
        filled = [_filled(template["uriTemplate"]) for template in self.resource_templates[:MAX_ITEMS]]
        return [*(resource["uri"] for resource in self.resources[:MAX_ITEMS]), *filled]

    @cached_property
    def task_tools(self) -> list[Tool]:
        tools = self.tools if declares(self.capabilities, "tasks") else []
        return [tool for tool in tools if tool.task_support in ("optional", "required")]

    @cached_property
    def opening(self) -> Template:
        """What a client says of itself."""
        client = {"name": "a", "version": "1"}
        if self.fields:
            own = {stateless.CAPABILITIES: CLIENT_CAPABILITIES, stateless.CLIENT: client}
            meta = self.fields | own | {stateless.LOG_LEVEL: "error"}
            return Template(self.request(self.idle_method, {"_meta": meta}), ("params", "_meta"))
        greeting = initialize_params(self.revision, CLIENT_CAPABILITIES) | {"clientInfo": client}
        return Template(self.request("initialize", greeting), client=STRANGER)

    def subscription(self, uri: str) -> Json:
        if not self.fields:
            return self.request("resources/subscribe", {"uri": uri})
        wanted = {"toolsListChanged": True, "resourceSubscriptions": [uri]}
        return self.request(stateless.LISTEN, {"notifications": wanted})

    @cached_property
    def templates(self) -> list[Template]:
        return [*self._basics(), *self._tools(), *self._resources(), *self._prompts(), *self._utilities()]

    @cached_property
    def reads(self) -> list[Step]:
        """A plain request for each list and read-only tool, and for the first resources and prompts."""
        lists = [method for method, (offer, _, _) in LISTS.items() if declares(self.capabilities, offer)]
        tools = [t for t in self.tools if is_marked_read_only(t.listing) and t.task_support != "required"]
        requests = [
            *map(self.request, lists),
            *(self.request("resources/read", {"uri": uri}) for uri in self.uris[:_MAX_READ]),
            *map(self._get_prompt, self.prompts[:_MAX_READ]),
            *(self.call(tool, tool.arguments) for tool in tools),
        ]
        return [Step("send", jsonrpc.encode(request)) for request in requests]

    def _get_prompt(self, prompt: Json) -> Json:
        arguments = {name: _plain_text(name) for name in _argument_names(prompt)}
        return self.request("prompts/get", {"name": prompt["name"], "arguments": arguments})

    def _basics(self) -> Iterator[Template]:
        yield Template(self.request(self.idle_method, {"_meta": {"progressToken": "a"}}), focus=())
        named = self.request(self.idle_method, {"_meta": {"progressToken": 1}}) | {"id": "a"}
        yield from (Template(named, focus) for focus in [("id",), ("params", "_meta", "progressToken")])
        yield self.opening
        for method, (capability, _, _) in LISTS.items():
            yield Template(self.request(method, {"cursor": "1"}), own=declares(self.capabilities, capability))
        yield Template(self.request("tools/list", {"limit": 1}), ("params", "limit"))  # mcp-c-sdk's own

    def _tools(self) -> Iterator[Template]:
        unknown = self.request("tools/call", {"name": NO_SUCH_TOOL, "arguments": {}})
        yield Template(unknown, ("params", "name"), own=True, around=(NO_SUCH_TOOL, ""))
        for tool in self.tools:
            yield Template(self.call(tool, tool.arguments), ARGUMENTS, own=True, tool=tool)
            for name, value in tool.optional.items():
                message = self.call(tool, {**tool.arguments, name: value})
                yield Template(message, (*ARGUMENTS, name), own=True, tool=tool)
        for tool in self.tools[:1]:
            params = {"name": tool.name, "arguments": tool.arguments, "_meta": {"progressToken": "a"}}
            yield Template(self.request("tools/call", params))
            if self.fields:
                again = {"inputResponses": {"a": {"action": "accept", "content": {}}}, "requestState": "a"}
                message = self.request("tools/call", params | again)
                yield from (Template(message, ("params", name)) for name in again)
        if not self.tools:
            yield Template(unknown)
        for tool in self.task_tools[:1]:
            yield Template(self.call(tool, tool.arguments, as_task=True), ("params", "task"), SIDE)

    def _resources(self) -> Iterator[Template]:
        first = next(iter(self.uris), "mcp-hil://a")
        scheme = "".join(first.partition("://")[:2])
        if self.fields:
            yield Template(self.subscription(first))
        for method in ["resources/read", *(() if self.fields else _SUBSCRIBING)]:
            message = self.request(method, {"uri": first})
            yield Template(message)
            yield Template(message, ("params", "uri"), own=method == "resources/read", around=(scheme, ""))
        for uri in self.uris[1:]:
            yield Template(self.request("resources/read", {"uri": uri}), ("params", "uri"), around=(uri, ""))
        for pattern in (template["uriTemplate"] for template in self.resource_templates[:MAX_ITEMS]):
            message = self.request("resources/read", {"uri": _filled(pattern)})
            for variable in itertools.islice(VARIABLE.finditer(pattern), MAX_ITEMS):
                before, after = _filled(pattern[: variable.start()]), _filled(pattern[variable.end() :])
                if not stand_ins(variable[1], {}):
                    yield Template(message, ("params", "uri"), own=True, around=(before, after))

    def _prompts(self) -> Iterator[Template]:
        yield Template(self.request("prompts/get", {"name": "a", "arguments": {"a": "a"}}))
        references: list[tuple[Json, str]] = []
        for prompt in self.prompts[:MAX_ITEMS]:
            names = _argument_names(prompt)
            yield Template(self._get_prompt(prompt), ARGUMENTS, own=bool(names))
            references += [({"type": "ref/prompt", "name": prompt["name"]}, name) for name in names]
        for pattern in (template["uriTemplate"] for template in self.resource_templates[:MAX_ITEMS]):
            references += [
                ({"type": "ref/resource", "uri": pattern}, v) for v in VARIABLE.findall(pattern)[:1]
            ]
        for index, (reference, name) in enumerate(references or [({"type": "ref/prompt", "name": "a"}, "a")]):
            params = {"ref": reference, "argument": {"name": name, "value": "a"}}
            message = self.request("completion/complete", params)
            yield Template(message, ("params", "argument", "value"), own=index == 0)
            if index == 0:
                yield Template(self.request("completion/complete", params | {"context": {"arguments": {}}}))

    def _utilities(self) -> Iterator[Template]:
        if not self.fields:
            yield Template(self.request("logging/setLevel", {"level": "error"}))
        if declares(self.capabilities, "extensions", stateless.TASKS):
            for method in ("tasks/get", "tasks/update", "tasks/cancel"):
                yield Template(self.request(method, {"taskId": TASK}))
        if declares(self.capabilities, "tasks"):
            for method in ("tasks/get", "tasks/result", "tasks/cancel"):
                yield Template(self.request(method, {"taskId": TASK}))
            yield Template(self.request("tasks/list", {"cursor": "1"}))
        notifications: dict[str, Any] = {
            "cancelled": {"requestId": 1, "reason": "a"},
            "progress": {"progressToken": "a", "progress": 1},
            "initialized": {},
            "roots/list_changed": {},
        }
        for name, params in notifications.items():
            yield Template(jsonrpc.notification(f"notifications/{name}", params))
        yield Template({"jsonrpc": "2.0", "id": 1, "result": {}}, focus=())
        yield Template({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "a"}}, ("error",))


def _argument_names(prompt: Json) -> list[str]:
    return [str(argument.get("name")) for argument in objects(prompt.get("arguments"))[:MAX_ITEMS]]


def _plain_text(name: str) -> str:
    return next(iter(stand_ins(name, {})), "1")


def _filled(uri_template: str) -> str:
    return VARIABLE.sub(lambda variable: _plain_text(variable[1]), uri_template)

"""Prompts, and completion of their arguments and of template variables."""

from collections.abc import Callable
from dataclasses import dataclass, field

from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError, optional, required
from hil.sim.engine.pages import Pages
from hil.sim.engine.resources import Resources
from hil.sim.engine.revisions import has_content_type, trim
from hil.sim.engine.session import Call

MAX_COMPLETIONS = 100


@dataclass
class Prompt:
    """One prompt, with its arguments."""

    name: str
    description: str
    render: Callable[[Json], list[Json]]
    """Takes the arguments, and gives the content of each user message."""
    arguments: dict[str, bool] = field(default_factory=dict)
    """Whether each one is required."""

    def listing(self) -> Json:
        arguments = [{"name": name, "required": needed} for name, needed in self.arguments.items()]
        title = self.name.replace(".", " ").capitalize()
        return {"name": self.name, "title": title, "description": self.description, "arguments": arguments}


class Prompts:
    """Serves prompts/list and prompts/get."""

    def __init__(self, engine: Engine, pages: Pages) -> None:
        self.all: list[Prompt] = []
        self._pages = pages
        engine.capabilities["prompts"] = {"listChanged": True}
        engine.handlers |= {"prompts/list": self._list, "prompts/get": self._get}

    def find(self, name: str) -> Prompt:
        for prompt in self.all:
            if prompt.name == name:
                return prompt
        raise RpcError(INVALID_PARAMS, "Unknown prompt", {"name": name})

    async def _list(self, call: Call) -> Json:
        listings = [trim("listing", prompt.listing(), call.revision) for prompt in self.all]
        return self._pages.page(call, "prompts", dict(enumerate(listings)))

    async def _get(self, call: Call) -> Json:
        prompt = self.find(required(call.params, "name", str))
        arguments = optional(call.params, "arguments", dict)
        for name in [*arguments, *(name for name, needed in prompt.arguments.items() if needed)]:
            required(arguments, name, str)
        contents = [each for each in prompt.render(arguments) if has_content_type(each, call.revision)]
        messages = [{"role": "user", "content": content} for content in contents]
        return {"description": prompt.description, "messages": messages}


class Completions:
    """Serves completion/complete."""

    def __init__(self, engine: Engine, prompts: Prompts, resources: Resources) -> None:
        self.values: dict[str, list[str]] = {}
        """The candidates for each argument name."""
        self._prompts = prompts
        self._resources = resources
        engine.capabilities["completions"] = {}
        engine.handlers["completion/complete"] = self._complete

    def check_reference(self, reference: Json) -> None:
        kind = reference.get("type")
        if kind == "ref/prompt":
            self._prompts.find(required(reference, "name", str))
        elif kind != "ref/resource" or reference.get("uri") not in [each.uri for each in self._resources.all]:
            raise RpcError(INVALID_PARAMS, "Invalid params: ref names no prompt or resource")

    async def _complete(self, call: Call) -> Json:
        self.check_reference(required(call.params, "ref", dict))
        optional(call.params, "context", dict)
        argument = required(call.params, "argument", dict)
        name, start = required(argument, "name", str), required(argument, "value", str)
        found = [value for value in self.values.get(name, []) if value.startswith(start)]
        values = found[:MAX_COMPLETIONS]
        return {"completion": {"values": values, "total": len(found), "hasMore": len(values) < len(found)}}

"""Fetching prompts whose arguments have no schema."""

from collections.abc import Iterator

from hil.arguments.reserved_hosts import names_real_host, stand_ins
from hil.client.finding import Finding
from hil.client.reply import Sent, objects
from hil.client.session import ClientSession
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.offerings import ask, success
from suites.protocol.server.support.probing import fresh_request

NO_SUCH_PROMPT = "mcp_hil_no_such_prompt"
_MEMBER = "mcpHilMember"
# Each stays text in firmware that escapes it, and changes the reply of firmware that pastes it into JSON.
_TRICKS = {
    "a quote": f'a","{_MEMBER}":"b',
    "a backslash": r"hil\u0041z",
    "a quote and a line break": 'a"b\n\tc\\',
}


def argument_names(prompt: Json, *, required: bool = False) -> list[str]:
    wanted = [
        each for each in objects(prompt.get("arguments")) if not required or each.get("required") is True
    ]
    return [each["name"] for each in wanted if isinstance(each.get("name"), str)]


def completion_params(reference: Json, name: str, value: object = "") -> Json:
    return {"ref": reference, "argument": {"name": name, "value": value}}


def likely_arguments(mcp: ClientSession, prompt: Json) -> Json:
    """For each required argument, the device's first suggestion, or else a plain value."""
    arguments = {}
    for name in argument_names(prompt, required=True):
        arguments[name] = next(iter(stand_ins(name, {})), "1")
        if mcp.declares("completions"):
            params = completion_params({"type": "ref/prompt", "name": prompt["name"]}, name)
            reply = success(mcp.probe(fresh_request("completion/complete", params)))
            match dig(reply.result, "completion", "values") if reply else None:
                case [str(first), *_] if not names_real_host(first):
                    arguments[name] = first
    return arguments


def get_prompt(mcp: ClientSession, name: str, arguments: object) -> Sent:
    """With None, the arguments member is left out."""
    params = {"name": name} if arguments is None else {"name": name, "arguments": arguments}
    return ask(mcp, "prompts/get", params, f"The prompt {name}")


def injections(mcp: ClientSession, prompt: str, arguments: Json, name: str) -> Iterator[str]:
    plain = success(get_prompt(mcp, prompt, {name: "a"} | arguments))
    for what, value in _TRICKS.items():
        if reply := success(get_prompt(mcp, prompt, arguments | {name: value})):
            messages = objects(reply.result.get("messages"))
            contents = [message.get("content") for message in messages]
            added = any(dig(each, _MEMBER) for each in (reply.result, *messages, *contents))
            emptied = not messages and plain is not None and plain.result.get("messages")
            if added or emptied or any("hilAz" in str(dig(content, "text")) for content in contents):
                text = f"In the prompt {prompt}, {name} with {what} was read as JSON and not as text."
                yield Finding(text, reply)

"""What the scripted server offers. Any name or URI is served, as firmware has its own in mind."""

from hil.mock_server.script import Script
from hil.wire.jsonrpc import Json

LISTS = ("tools/list", "resources/list", "resources/templates/list", "prompts/list")
_ACKNOWLEDGED = ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")


def page_count(script: Script, method: str) -> int:
    return len(script.tool_pages) if method == "tools/list" else 2


def page(script: Script, method: str, number: int) -> Json:
    """One page of a list, without its cursor."""
    description = "For tests." + "." * (script.padding if number == 0 else 0)
    if method == "tools/list":
        first = sum(script.tool_pages[:number])
        return {"tools": [_tool(first + n, description) for n in range(script.tool_pages[number])]}
    item = {"name": f"hil-{number}", "description": description}
    if method == "resources/list":
        return {"resources": [{**item, "uri": f"hil://notes/{number}"}]}
    if method == "resources/templates/list":
        return {"resourceTemplates": [{**item, "uriTemplate": f"hil://shelf{number}/{{id}}"}]}
    return {"prompts": [item]}


def greeting(script: Script, revision: str) -> Json:
    return {
        "protocolVersion": revision,
        "capabilities": {
            name: {"subscribe": True} if name == "resources" else {} for name in script.capabilities
        },
        "serverInfo": {"name": "pytest-mcp-hil", "version": "1"},
    }


def result(script: Script, method: str, params: Json) -> Json | None:
    """None for a method that the server does not have."""
    text = {"type": "text", "text": "21 °C" + "." * script.padding}
    uri = params["uri"] if isinstance(params.get("uri"), str) else "hil://notes/0"
    results: dict[str, Json] = {
        "tools/call": {"content": [text], "isError": False},
        "resources/read": {"contents": [{"uri": uri, "text": text["text"]}]},
        "prompts/get": {"messages": [{"role": "user", "content": text}]},
        "completion/complete": {"completion": {"values": ["a"]}},
    }
    return {} if method in _ACKNOWLEDGED else results.get(method)


def _tool(number: int, description: str) -> Json:
    return {
        "name": f"tool_{number}" if number else "self.get_device_status",
        "description": description,
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": True},
    }

"""A new version of the firmware that breaks its clients."""

from hil.sim import seams
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.session import Call
from hil.sim.faults import fault


@fault("api-shrinks", breaks=["api.compatible"])
@seams.result("tools/list", "prompts/list")
def api_shrinks(result: Json, call: Call) -> None:
    """A prompt is gone, and the volume goes up to 10 only. It shows against a recorded API."""
    if "prompts" in result:
        result["prompts"] = [prompt for prompt in result["prompts"] if prompt["name"] != "theme.preview"]
    for tool in result.get("tools", ()):
        if volume := tool["inputSchema"].get("properties", {}).get("volume"):
            volume["maximum"] = 10

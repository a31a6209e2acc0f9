"""The speaker and the screen that the `self.*` tools control."""

from collections.abc import Callable
from typing import Any

from hil.sim.engine.jsonrpc import Json, to_text
from hil.sim.engine.session import Call
from hil.sim.engine.tools import Tool, object_schema, text

THEMES = ["light", "dark"]


def up_to(maximum: int) -> Json:
    return {"type": "integer", "minimum": 0, "maximum": maximum}


_THEME = {"type": "string", "enum": THEMES}
_RGB = object_schema(red=up_to(255), green=up_to(255), blue=up_to(255))
_HSV = {
    "type": "array",
    "prefixItems": [up_to(360), up_to(100), up_to(100)],
    "minItems": 3,
    "maxItems": 3,
}


class Appliance:
    """The simulated speaker and screen."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self.state: Json = {
            "audio_speaker": {"volume": 50},
            "screen": {
                "brightness": 80,
                "theme": "light",
                "hsv": [0, 0, 0],
                "rgb": {"red": 0, "green": 0, "blue": 0},
            },
        }

    def status(self) -> str:
        return to_text(self.state)

    def store(self, part: str, setting: str, value: Any) -> None:
        self.state[part][setting] = value
        self._on_change()

    def tools(self) -> list[Tool]:
        return [
            Tool(
                "self.get_device_status",
                "Get the state of the speaker and the screen as JSON.",
                self._get_status,
                object_schema(),
                read_only=True,
                task_support="optional",
            ),
            self._setter("audio_speaker", "volume", up_to(100)),
            self._setter("screen", "brightness", up_to(100)),
            self._setter("screen", "theme", _THEME, task_support="optional"),
            self._setter("screen", "HSV", _HSV),
            self._setter("screen", "RGB", _RGB),
        ]

    async def _get_status(self, call: Call, arguments: Json) -> Json:
        return text(self.status())

    def _setter(self, part: str, argument: str, schema: Json, task_support: str = "forbidden") -> Tool:
        setting = argument.lower()

        async def run(call: Call, arguments: Json) -> Json:
            self.store(part, setting, arguments[argument])
            return text("true")

        description = f"Set the {argument} of the {part.replace('_', ' ')}."
        inputs = object_schema(**{argument: schema})
        return Tool(f"self.{part}.set_{setting}", description, run, inputs, task_support=task_support)

"""Run-time settings, which the firmware asks for on the console."""

import asyncio
import contextlib
import re
from collections.abc import Callable

from hil.sim.console import Console

ASK_AGAIN_SECONDS = 1
_ANSWER = re.compile(r"@hil set (\w+)(?: ((?:[0-9a-fA-F]{2})*))?")


class Settings:
    """The settings that have been typed on the console."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._values: dict[str, bytes] = {}
        self._answered = asyncio.Event()

    def offer(self, line: str) -> None:
        if answer := _ANSWER.fullmatch(line):
            self._values[answer[1]] = bytes.fromhex(answer[2] or "")
            self._answered.set()

    async def ask(self, name: str, is_valid: Callable[[bytes], bool] = lambda _: True) -> bytes:
        while name not in self._values or not is_valid(self._values[name]):
            if self._values.pop(name, None) is not None:
                self._console.print(f"E (0) settings: {name} is malformed")
            self._console.print(f"@hil need {name}")
            self._answered.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ASK_AGAIN_SECONDS):
                    await self._answered.wait()
        return self._values[name]

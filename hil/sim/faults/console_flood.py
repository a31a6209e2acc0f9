"""A console that never rests."""

import asyncio
from typing import Any

from hil.sim import seams
from hil.sim.faults import fault


@fault("console-flood", breaks=["robustness.no-console-flood"], seen_by=["jsonrpc.response-id"])
@seams.wrap("app_main")
async def console_flood(clean: Any) -> None:
    """A task logs in a loop that never waits for anything."""
    device = seams.device()

    async def flood() -> None:
        while True:
            for _ in range(100):
                device.log("sensor", "not ready, " * 10, "W")
            await asyncio.sleep(0.005)

    await clean()
    device.spawn(flood())

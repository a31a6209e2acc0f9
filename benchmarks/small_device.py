"""The simulator with six ordinary tools, of which one is read-only. It keeps resources, prompts and tasks."""

import sys

from hil.sim import cli
from hil.sim.device import Device
from hil.sim.personalities import PERSONALITIES


def six_tools(device: Device) -> None:
    tools = device.firmware.tools
    tools.by_name = {tool.name: tools.by_name[tool.name] for tool in device.firmware.appliance.tools()}


if __name__ == "__main__":
    PERSONALITIES["six-tools"] = six_tools
    sys.exit(cli.main(["--revision=2025-11-25", "--personality=six-tools", *sys.argv[1:]]))

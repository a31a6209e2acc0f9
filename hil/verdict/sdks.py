"""Recognising the SDK that a firmware is built on, and the defects that are known to be the SDK's."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from hil.config.profile import KnownFailure, load_profile
from hil.verdict.known_failures import covers
from hil.verdict.sightings import Sighting


@dataclass(frozen=True)
class Sdk:
    """An SDK, the signs of it, and the shipped profiles that list its defects."""

    profiles: tuple[str, ...]
    option: str  # in sdkconfig
    output: re.Pattern[str]  # in a reply or on the console


SDKS = {
    "mcp-c-sdk": Sdk(
        ("mcp-c-sdk-2.0.1", "mcp-c-sdk-2.0.1-client"),
        "MCP_TOOLCALL_STACK_SIZE",
        re.compile(
            r'"data":\{"method":"[^"]*","expected":"[^"]*","field":"|"data":\{"reason":"jsonrpc must be 2\.0"'
            r"|\d\) esp_mcp_(?:engine|mgr): "
        ),
    ),
    "esp_service": Sdk(
        ("esp_service-0.5.2",),
        "ESP_MCP_ENABLE",
        re.compile(
            r'"serverInfo":\{"name":"esp-mcp-server"|\d\) (?:ESP_SERVICE|SERVICE_MGR|MCP_TRANSPORT): '
        ),
    ),
}


def recognise_sdk(options: Collection[str], output: str) -> str | None:
    """From the options that the build has set, or from what the device has sent and printed."""
    return next(
        (name for name, sdk in SDKS.items() if sdk.option in options or sdk.output.search(output)), None
    )


def sdk_defect(sdk: str | None, seen: Sighting) -> KnownFailure | None:
    """The entry of the SDK's profile that lists this finding."""
    return next((known for known in defects_of(sdk) if covers(known, seen)), None)


@cache
def defects_of(sdk: str | None) -> list[KnownFailure]:
    names = SDKS[sdk].profiles if sdk in SDKS else ()
    return [known for name in names for known in load_profile(name).known_failures]

"""The reference firmwares and their variants."""

from dataclasses import dataclass

from hil.config.files import choose
from hil.data import FIRMWARE

# The shipped profile that describes each reference firmware on a board.
PROFILES = {
    "mcp_server": "mcp-c-sdk-2.0.1",
    "mcp_client": "mcp-c-sdk-2.0.1-client",
    "service_hub": "esp_service-0.5.2",
}


@dataclass(frozen=True, order=True)
class Firmware:
    """A reference firmware and its variant."""

    name: str
    variant: str = "default"

    def __str__(self) -> str:
        return self.name if self.variant == "default" else f"{self.name}:{self.variant}"

    def may_lack(self, transport: str) -> bool:
        """Whether checks on this transport are skipped, and it is no mistake, if it is not announced."""
        if self.name == "service_hub":
            return transport == "streamable-http"
        return self.variant != "default"


DEFAULT_FIRMWARE = Firmware("mcp_server")


def parse_firmware(text: str) -> Firmware:
    name, _, variant = text.partition(":")
    name = choose(name, list(PROFILES), "reference firmware")
    variants = {file.name.removeprefix("sdkconfig.ci.") for file in (FIRMWARE / name).glob("sdkconfig.ci.*")}
    return Firmware(name, choose(variant or "default", sorted({"default", *variants}), f"variant of {name}"))

"""What the user asked of the bench."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hil.errors import ConfigError

Progress = Callable[[str], None]

PORT_PLACEHOLDER = "{port}"
URL_PLACEHOLDER = "{url}"  # what a command that dials is to dial
OTA_PATH = "/mcp-hil/ota/"  # any would do; this one shows that a tester wrote it
SSID_VARIABLE = "MCP_HIL_WIFI_SSID"
PASSWORD_VARIABLE = "MCP_HIL_WIFI_PASSWORD"


@dataclass(frozen=True)
class BenchOptions:
    """With no chip, no command and no `attach_only`, the board is the simulator."""

    chip: str | None = None
    port: str | None = None
    port_mac: str | None = None
    port_serial_number: str | None = None
    port_location: str | None = None
    listed: bool = False  # the chip and the port come from an inventory, not from options
    app_path: Path | None = None
    build_dir: Path | None = None
    elf: Path | None = None
    pio_env: str | None = None
    fqbn: str | None = None
    firmware: str = "mcp_server"
    variant: str = "default"
    qemu: bool = False
    qemu_prog_path: str | None = None
    command: tuple[str, ...] = field(default=(), repr=False)
    reset_command: tuple[str, ...] = field(default=(), repr=False)
    console_carries_messages: bool = False
    probe_finds_address: bool = False  # or needs none, so the console need not give one
    dials: bool = False  # the firmware connects to the tester, when it is ready
    ota_url: str | None = None  # goes into the NVS of a board that runs xiaozhi, for this run
    attach_only: bool = False
    skip_autoflash: bool = False
    erase_all: bool = False
    erase_nvs: bool = False
    esp_flash_force: bool = False
    baud: int | None = None  # None: the build's console rate, else 115200
    esptool_baud: int | None = None  # None: ESPBAUD, else 921600
    guest_ports: tuple[int, ...] = (80,)
    # Under QEMU: the loopback port behind each address and port that the firmware may connect to.
    guest_calls: Mapping[tuple[str, int], int] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    sim_args: tuple[str, ...] = ()
    boot_timeout: float = 60.0
    log_dir: Path | None = None

    def answers(self) -> dict[str, str]:
        """What the firmware is told when it prints `@hil need NAME`."""
        wifi = {}
        if ssid := os.environ.get(SSID_VARIABLE):
            wifi = {"wifi_ssid": ssid, "wifi_password": os.environ.get(PASSWORD_VARIABLE, "")}
        return {**wifi, **self.settings}


def normalise_chip(text: str) -> str:
    """Turn a chip name as people write it (`ESP32-S3`) into esptool's (`esp32s3`)."""
    from esptool.targets import CHIP_LIST

    chip = re.sub(r"[\s_-]", "", text).lower()
    if chip not in CHIP_LIST:
        raise ConfigError(f"--target: esptool knows no chip {text!r}. Use one of: {', '.join(CHIP_LIST)}.")
    return chip


def normalise_mac(text: str) -> str:
    digits = re.sub(r"[\s:.-]", "", text).lower()
    if not re.fullmatch(r"[0-9a-f]{12}", digits):
        raise ConfigError(f"--port-mac: {text!r} is not a MAC address. Write it like 24:0a:c4:12:34:56.")
    return bytes.fromhex(digits).hex(":")

"""What pytest-embedded's --embedded-services asks for, in terms of our own options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hil.config.files import choose
from hil.errors import ConfigError

_FLAG = "--embedded-services"
_DRIVEN = ("serial", "esp", "idf", "arduino", "qemu", "jtag")
_NOT_DRIVEN = ("espemu", "wokwi", "nuttx")
_NAME_A_DEVICE = ("--mcp-url", "--mcp-command", "--mcp-bench")
_NAME_A_FIRMWARE = ("--app-path", "--build-dir", "--mcp-firmware", "--skip-autoflash")


def apply_services(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Every service stands for a real device, so none may leave the run on the simulator."""
    if (text := values.get(_FLAG)) is None:
        return values
    if "|" in text:
        raise ConfigError(f"{_FLAG}: the mcp fixtures reach one device. Give one list, with no |.")
    try:
        services = {choose(name, [*_DRIVEN, *_NOT_DRIVEN], "service") for name in text.split(",")}
    except ValueError as error:
        raise ConfigError(f"{_FLAG}: {error}") from None
    if values.keys() & _NAME_A_DEVICE:
        return values
    if others := sorted(services.intersection(_NOT_DRIVEN)):
        raise ConfigError(
            f"{_FLAG}: the tester cannot start {others[0]}. Run it with --mcp-command, or give --mcp-url."
        )
    flashes = services & {"idf", "arduino", "qemu"}
    if "--target" not in values:
        if not flashes and "--port" in values:
            return values  # a running device on a serial line
        raise ConfigError(f"{_FLAG} {text} needs a chip. Add, for instance, --target esp32s3.")
    if not values.keys() & _NAME_A_FIRMWARE:
        if not flashes:
            return {**values, "--skip-autoflash": True}
        # pytest-embedded would take the app beside the test file, which is not known yet.
        if "arduino" in services or Path("CMakeLists.txt").exists() or Path("build").is_dir():
            raise ConfigError(
                f"{_FLAG} {text}: say which firmware. Add --app-path=DIR or --build-dir=DIR for yours, "
                "or --mcp-firmware mcp_server for the reference one."
            )
    return {**values, "--mcp-qemu": True} if "qemu" in services else values

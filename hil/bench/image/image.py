"""Firmware that is ready to flash, whichever tool built it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hil.bench.image import headers
from hil.bench.image.partitions import Partition, parse_table

_SECRET = re.compile(r"PASSWORD|PASSWD|PASS$|SECRET|TOKEN|API_KEY")


@dataclass(frozen=True)
class Image:
    """The bytes to write to flash, and what is known about them."""

    source: Path  # the build folder or merged file
    chip: str
    parts: dict[int, bytes] = field(repr=False)  # by flash offset
    app_offset: int
    elf: Path | None = None
    config: dict[str, Any] = field(default_factory=dict, repr=False)  # sdkconfig without CONFIG_, if known
    flash_settings: dict[str, str] = field(default_factory=dict)  # for esptool to put in the bootloader
    encrypted: frozenset[int] = frozenset()  # the parts that the chip is to encrypt as they are written
    initial_data: frozenset[int] = frozenset()  # the parts that are written to blank flash only

    @property
    def app(self) -> bytes:
        return self.parts[self.app_offset]

    @property
    def partitions(self) -> list[Partition]:
        return next(filter(None, (parse_table(self.parts[offset]) for offset in sorted(self.parts))), [])

    def partition(self, name: str) -> Partition | None:
        return next((partition for partition in self.partitions if partition.name == name), None)

    @property
    def size(self) -> int:
        return len(self.app)

    @property
    def elf_sha256(self) -> str | None:
        description = headers.describe_app(self.app)
        return description.elf_sha256 if description else None

    @property
    def idf_version(self) -> str | None:
        description = headers.describe_app(self.app)
        return description.idf_version if description else None

    @property
    def announces(self) -> bool:
        """Whether the firmware can print `@hil ready`."""
        return b"@hil ready" in self.app or (b"@hil %s" in self.app and b"ready ip=" in self.app)

    @property
    def console_baud(self) -> int | None:
        return self.config.get("ESP_CONSOLE_UART_BAUDRATE") or None

    def secrets(self) -> list[str]:
        """Passwords that were compiled in; ESP-IDF's Wi-Fi examples print theirs."""
        return [v for k, v in self.config.items() if _SECRET.search(k) and isinstance(v, str) and len(v) >= 5]

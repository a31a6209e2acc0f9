"""The options of a run, checked and in their final types."""

import math
import os
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from hil.api.snapshot import Api, load_api
from hil.bench import BenchOptions, normalise_chip
from hil.bench.options import PASSWORD_VARIABLE, PORT_PLACEHOLDER
from hil.config.addresses import (
    ListenAddress,
    NetworkAddress,
    SerialAddress,
    Url,
    header_secrets,
    parse_endpoint,
    parse_header,
    parse_listen_address,
    parse_network_address,
    parse_url,
)
from hil.config.commands import command_secrets, parse_command
from hil.config.files import choose
from hil.config.firmware import DEFAULT_FIRMWARE, Firmware, parse_firmware
from hil.config.profile import Profile, find_profile, load_profile
from hil.config.services import apply_services
from hil.errors import ConfigError
from hil.report.folder import DEFAULT_REPORT_DIR
from hil.text import SECRETS
from hil.transports import DIALLED, TRANSPORTS
from hil.wire.clients import find_client
from hil.wire.revisions import NEWEST, REVISIONS

T = TypeVar("T")
DEFAULT_TIMEOUT_S = 10.0
_PORT_FLAGS = ("--port", "--port-mac", "--port-serial-number", "--port-location")
_COMMAND_FLAGS = ("--mcp-command", "--mcp-reset-command")
_SIM_FLAGS = {"--mcp-sim-fault": "--fault", "--mcp-sim-personality": "--personality"}
_NOT_WITH_COMMAND = ("--mcp-qemu", "--mcp-firmware", *_SIM_FLAGS, "--mcp-reset-command", *_PORT_FLAGS)


@dataclass(frozen=True, repr=False)
class Settings:
    """All that the options of a run say."""

    bench: BenchOptions | None  # None when there is only a URL or a serial port
    url: Url | None = None
    endpoint: NetworkAddress | SerialAddress | None = None
    listen: ListenAddress | None = None  # set if the device dials out
    firmware: Firmware | None = None  # only if the user named one
    profile: Profile | None = None  # likewise
    recorded_api: Api | None = None  # the one that the profile names
    peer: str | None = None  # the port of a second board, which serves client firmware
    transports: tuple[str, ...] = ()
    revisions: tuple[str, ...] = (NEWEST,)
    named_revisions: bool = False
    allow_tools: tuple[str, ...] = ()
    headers: dict[str, str] = field(default_factory=dict)
    tls: ssl.SSLContext | None = None
    timeout: float = DEFAULT_TIMEOUT_S
    strict: bool = False
    clients: tuple[str, ...] = ()  # whose obstacles fail the run
    nightly: bool = False
    report_dir: Path = Path(DEFAULT_REPORT_DIR)

    @property
    def running(self) -> bool:
        """Whether the device already runs, and is tested as it is."""
        return self.bench is None or self.bench.attach_only or self.url is not None

    @property
    def simulated(self) -> bool:
        return not self.running and self.bench is not None and not (self.bench.chip or self.bench.command)

    @property
    def uses_network(self) -> bool:
        return self.listen is None and _uses_network(self.transports)

    @property
    def runs_reference_firmware(self) -> bool:
        """Whether we put one of our own firmwares on the device, and so know what it is."""
        bench = self.bench
        if bench is None or self.running or bench.command:
            return False
        return self.firmware is not None or not (bench.app_path or bench.build_dir or bench.skip_autoflash)


class _Options:
    """Raw option values by flag, with errors that name the flag."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def one(self, flag: str, convert: Callable[[str], T]) -> T | None:
        value = self._values.get(flag)
        return None if value is None else self._convert(flag, convert, str(value))

    def many(self, flag: str, convert: Callable[[str], T], *, commas: bool = True) -> tuple[T, ...]:
        texts = self._values.get(flag) or ()
        if commas:
            texts = [part.strip() for text in texts for part in text.split(",") if part.strip()]
        return tuple(dict.fromkeys(self._convert(flag, convert, text) for text in texts))

    def switch(self, flag: str) -> bool:
        return bool(self.one(flag, _yes_or_no))

    def given(self, *flags: str) -> bool:
        return any(self._values.get(flag) not in (None, False, []) for flag in flags)

    def refuse(self, flags: tuple[str, ...], reason: str) -> None:
        for flag in flags:
            if self.given(flag):
                raise ConfigError(f"{flag} {reason}")

    @staticmethod
    def _convert(flag: str, convert: Callable[[str], T], text: str) -> T:
        if not text.strip():  # most often an unset shell variable, which must not select the simulator
            raise ConfigError(f"{flag}: the value is empty. Give one, or leave the option out.")
        try:
            return convert(text)
        except ValueError as error:
            raise ConfigError(f"{flag}: {error}") from None


def read_settings(values: Mapping[str, Any]) -> Settings:
    """`values` maps each flag to its text, or to its list of texts if it repeats."""
    options = _Options(apply_services(values))
    url = options.one("--mcp-url", parse_url)
    headers = dict(options.many("--mcp-header", parse_header, commas=False))
    SECRETS.add(*(secret for value in headers.values() for secret in header_secrets(value)))
    SECRETS.add(*(url.secrets if url else ()), os.environ.get(PASSWORD_VARIABLE, ""))
    nightly = (
        options.one("--mcp-effort", lambda text: choose(text, ["quick", "nightly"], "effort")) == "nightly"
    )
    revisions = options.many("--mcp-revision", lambda text: choose(text, [*REVISIONS, NEWEST], "revision"))
    firmware = options.one("--mcp-firmware", parse_firmware)
    report_dir = options.one("--mcp-report", _path) or _path(DEFAULT_REPORT_DIR)
    transports = options.many("--mcp-transport", lambda text: choose(text, list(TRANSPORTS), "transport"))
    listen = _listen_address(options, transports)
    if listen and not transports:
        transports = ("websocket",)
    endpoint = options.one("--mcp-endpoint", lambda text: _endpoint(text, transports))
    profile = options.one("--mcp-profile", load_profile)
    running = _dials_already(options) if listen else _is_running(options, url, endpoint, transports, profile)
    bench = _bench_options(options, running, firmware or DEFAULT_FIRMWARE, report_dir)
    if bench and any(TRANSPORTS[name].medium == "console" for name in transports):
        bench = replace(bench, console_carries_messages=True)
    return Settings(
        bench=bench,
        url=url,
        endpoint=endpoint,
        listen=listen,
        firmware=firmware,
        profile=profile,
        recorded_api=options.one("--mcp-profile", lambda name: _recorded_api(name, profile)),
        peer=options.one("--mcp-peer", str.strip),
        transports=transports,
        revisions=revisions or (REVISIONS if nightly else (NEWEST,)),
        named_revisions=bool(revisions) and NEWEST not in revisions,
        allow_tools=options.many("--mcp-allow-tool", str),
        headers={**(url.headers if url else {}), **headers},
        tls=options.one("--mcp-ca", _tls_context),
        timeout=options.one("--mcp-timeout", _seconds) or DEFAULT_TIMEOUT_S,
        strict=options.switch("--mcp-strict"),
        clients=options.many("--mcp-client", find_client),
        nightly=nightly,
        report_dir=report_dir,
    )


def _recorded_api(name: str, profile: Profile | None) -> Api | None:
    return (
        load_api(find_profile(name).resolve().parent / profile.api.file)
        if profile and profile.api.file
        else None
    )


def _uses_network(transports: tuple[str, ...]) -> bool:
    return not transports or any(TRANSPORTS[name].medium == "network" for name in transports)


def _endpoint(text: str, transports: tuple[str, ...]) -> NetworkAddress | SerialAddress:
    serial = [name for name in transports if TRANSPORTS[name].medium == "serial"]
    if not _uses_network(transports) or (serial and not text.strip().startswith(":")):
        return parse_endpoint((serial or transports)[0], text)
    return parse_network_address(text)


def _listen_address(options: _Options, transports: tuple[str, ...]) -> ListenAddress | None:
    listen = options.one("--mcp-listen", parse_listen_address)
    if listen is None and all(TRANSPORTS[name].medium != "dialled" for name in transports):
        return None
    if len(transports) > 1 or not set(transports) <= DIALLED.keys():
        raise ConfigError(f"--mcp-transport: a device that dials out has one of {', '.join(DIALLED)}.")
    unfit = ("--mcp-url", "--mcp-endpoint", "--mcp-qemu", "--mcp-header", "--mcp-ca", "--mcp-peer")
    options.refuse(unfit, "is not for a device that dials out. Drop it.")
    own_firmware = options.switch("--skip-autoflash") or options.given("--build-dir", "--app-path")
    if options.given("--target") and not (own_firmware or options.given("--mcp-command")):
        raise ConfigError(
            "--target: no reference firmware dials out. Name yours with --build-dir or --app-path, "
            "or keep the board's with --skip-autoflash."
        )
    return listen or ListenAddress()


def _dials_already(options: _Options) -> bool:
    """False if the bench starts the device, which with no other option is the simulator."""
    return options.given("--mcp-listen", "--port", "--mcp-reset-command") and not options.given("--target")


def _is_running(
    options: _Options,
    url: Url | None,
    endpoint: NetworkAddress | SerialAddress | None,
    transports: tuple[str, ...],
    profile: Profile | None,
) -> bool:
    """A URL names a running device, and so does a serial port with no chip to build for."""
    if url is not None:
        conflicts = (
            "--mcp-qemu",
            "--mcp-firmware",
            *["--mcp-endpoint"] * isinstance(endpoint, NetworkAddress),
        )
        options.refuse(conflicts, "does not go with --mcp-url, which tests a running device. Drop one.")
        schemes = {scheme for name in transports for scheme in TRANSPORTS[name].schemes}
        # A URL with no scheme is read as http, so that one goes with any network transport.
        if transports and not (url.scheme in schemes or (schemes and url.scheme in ("http", "https"))):
            fitting = next(name for name, each in TRANSPORTS.items() if url.scheme in each.schemes)
            raise ConfigError(f"--mcp-url: no named transport has such URLs. Add --mcp-transport {fitting}.")
        return True
    if profile and profile.client and options.one("--port", str) and not options.one("--target", str):
        options.refuse(("--mcp-qemu", "--mcp-firmware"), "needs a chip. Add, for instance, --target esp32s3.")
        return True
    if _uses_network(transports) or options.one("--target", str) is not None:
        return False
    in_profile = profile is not None and any(name in profile.endpoints for name in transports)
    if running := endpoint is not None or in_profile or options.one("--port", str) is not None:
        options.refuse(("--mcp-qemu", "--mcp-firmware"), "needs a chip. Add, for instance, --target esp32s3.")
    return running


def _bench_options(options: _Options, running: bool, firmware: Firmware, logs: Path) -> BenchOptions | None:
    chip = options.one("--target", normalise_chip)
    port, mac, serial_number, location = (options.one(flag, str.strip) for flag in _PORT_FLAGS)
    command, reset_command = (options.one(flag, parse_command) or () for flag in _COMMAND_FLAGS)
    SECRETS.add(*command_secrets(command), *command_secrets(reset_command))
    if command:
        options.refuse(_NOT_WITH_COMMAND, "does not go with --mcp-command, which runs the device. Drop one.")
        if any(PORT_PLACEHOLDER in word for word in command):
            options.refuse(("--mcp-url",), "does not go with {port}. For the path, use --mcp-endpoint /PATH.")
        running = False
    elif not running and (chip is None or options.switch("--mcp-qemu")):
        options.refuse(("--mcp-reset-command",), "is for a board. Name it with --mcp-url or --target.")
    if not (running or chip or command):
        board_flags = ("--mcp-qemu", "--mcp-endpoint", "--app-path", "--build-dir", *_PORT_FLAGS)
        options.refuse(board_flags, "needs a chip. Add, for instance, --target esp32s3.")
    else:
        options.refuse(tuple(_SIM_FLAGS), "is for the simulator. Drop it, or --target and --mcp-url.")
    options.refuse(
        ("--flash-port",), "is not supported: flashing and the console share one port. Use --port."
    )
    if options.one("--app-path", str):
        options.refuse(("--mcp-firmware",), "names a reference firmware, and --app-path your own. Drop one.")
    if not options.one("--build-dir", str):
        options.refuse(("--mcp-elf",), "belongs to a finished build. Name that with --build-dir.")
        if not options.one("--app-path", str):
            options.refuse(
                ("--mcp-pio-env", "--mcp-fqbn"), "is for your own project. Name it with --app-path."
            )
    if running and not (port or mac or serial_number or location or reset_command):
        return None
    return BenchOptions(
        chip=chip,
        port=port,
        port_mac=mac,
        port_serial_number=serial_number,
        port_location=location,
        app_path=options.one("--app-path", _path),
        build_dir=options.one("--build-dir", lambda text: Path(text).expanduser()),
        elf=options.one("--mcp-elf", _path),
        pio_env=options.one("--mcp-pio-env", str.strip),
        fqbn=options.one("--mcp-fqbn", str.strip),
        firmware=firmware.name,
        variant=firmware.variant,
        qemu=options.switch("--mcp-qemu"),
        command=command,
        reset_command=reset_command,
        attach_only=running,
        skip_autoflash=options.switch("--skip-autoflash"),
        erase_all=options.switch("--erase-all"),
        erase_nvs=options.switch("--erase-nvs"),
        baud=options.one("--baud", _baud),
        esptool_baud=options.one("--esptool-baud", _baud),
        esp_flash_force=options.switch("--esp-flash-force"),
        qemu_prog_path=options.one("--qemu-prog-path", str),
        sim_args=tuple(
            f"{own}={name}" for flag, own in _SIM_FLAGS.items() for name in options.many(flag, str)
        ),
        log_dir=logs,
    )


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _yes_or_no(text: str) -> bool:
    yes = ["y", "yes", "true", "1", "on"]
    return choose(text, [*yes, "n", "no", "false", "0", "off"], "way to say yes or no") in yes


def _baud(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise ValueError("give a whole number, such as 115200.")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text.strip().lower().removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 3600:
        raise ValueError("give a number of seconds above 0 and up to 3600, such as 2.5.")
    return seconds


def _tls_context(text: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=_path(text))
    except OSError as error:
        raise ValueError(f"cannot load {text} ({error.strerror}). Give a PEM certificate file.") from None

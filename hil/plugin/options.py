"""Command-line options and ini keys."""

import os
import shlex
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pytest

from hil.report.folder import DEFAULT_REPORT_DIR, rerun_folder


class Option(NamedTuple):
    """A command-line option, which is also an ini key."""

    flag: str
    metavar: str | None
    help: str
    kind: Literal["value", "list", "switch"] = "value"

    @property
    def key(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")


OPTIONS = (
    Option("--mcp-url", "URL", "test a running device; add --port to watch its console and reset it"),
    Option(
        "--mcp-endpoint", ":PORT/PATH|SERIAL", "where flashed firmware serves, or the port of uart or sdio"
    ),
    Option("--mcp-listen", "HOST:PORT", "wait here for a device that dials out; port 0 is a free one"),
    Option("--mcp-command", "'CMD'", "run a host build or an emulator as the device; {port} is a free port"),
    Option("--mcp-reset-command", "'CMD'", "how to reset a board that has no reset line, or only a URL"),
    Option("--mcp-qemu", None, "run the --target build in Espressif's QEMU", "switch"),
    Option("--mcp-firmware", "NAME[:VARIANT]", "which reference firmware (default: mcp_server)"),
    Option("--mcp-pio-env", "NAME", "the PlatformIO environment (default: the one that fits --target)"),
    Option("--mcp-fqbn", "FQBN|PROFILE", "the Arduino board, or a profile of the sketch"),
    Option("--mcp-elf", "FILE", "the ELF of a merged --build-dir file, for backtraces"),
    Option("--mcp-profile", "NAME|FILE", "device profile: endpoints, limits, hints, known failures"),
    Option("--mcp-peer", "PORT|qemu", "a second board, flashed with mcp_server, for mcp_client to call"),
    Option("--mcp-transport", "NAME", "transport to test; repeatable", "list"),
    Option(
        "--mcp-revision", "DATE", "MCP revision to test; repeatable (default: the device's newest)", "list"
    ),
    Option(
        "--mcp-allow-tool", "GLOB", "tools that may be called, besides read-only ones; repeatable", "list"
    ),
    Option("--mcp-header", "'NAME: VALUE'", "extra request header; repeatable", "list"),
    Option("--mcp-ca", "FILE", "CA certificate for HTTPS"),
    Option("--mcp-timeout", "SECONDS", "deadline for one reply (default: 10)"),
    Option("--mcp-strict", None, "every warning fails", "switch"),
    Option("--mcp-client", "NAME", "a client whose obstacles fail, such as claude-code; repeatable", "list"),
    Option("--mcp-effort", "quick|nightly", "nightly adds slow checks, every revision and larger budgets"),
    Option("--mcp-bench", "FILE", "an inventory of boards, which are tested in parallel"),
    Option("--mcp-report", "DIR", "where results, logs and transcripts go (default: mcp-report)"),
    Option("--mcp-baseline", "FILE", "an earlier results.json, to compare performance with"),
    Option("--mcp-fuzz-seed", "N|random", "the fuzzer's seed (default: 1, and random at nightly effort)"),
    Option("--mcp-fuzz-budget", "CASES|TIME", "how long to fuzz, such as 5000 or 10m (default: 3000)"),
    Option("--mcp-fuzz-corpus", "DIR", "where fuzz findings are saved, and tried first in later runs"),
    Option("--mcp-sim-fault", "NAME", "inject a fault into the simulator; repeatable", "list"),
    Option("--mcp-sim-personality", "NAME", "make the simulator poor but legal; repeatable", "list"),
)

# The options of pytest-embedded that we act on.
EMBEDDED_FLAGS = (
    *("--target", "--port", "--port-mac", "--port-serial-number", "--port-location", "--flash-port"),
    *("--app-path", "--build-dir", "--skip-autoflash", "--erase-all", "--erase-nvs", "--esp-flash-force"),
    *("--baud", "--esptool-baud", "--qemu-prog-path", "--embedded-services"),
)
_SWITCHES = [option.flag for option in OPTIONS if option.kind == "switch"]
_INI_PATHS = (
    *("--mcp-ca", "--mcp-elf", "--mcp-report", "--mcp-profile"),
    *("--mcp-bench", "--mcp-baseline", "--mcp-fuzz-corpus"),
)


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("mcp-hil", "MCP firmware tests")
    for option in OPTIONS:
        if option.kind == "switch":
            group.addoption(option.flag, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.kind == "list" else "store"
            group.addoption(option.flag, action=action, metavar=option.metavar, help=option.help)
        if option.kind == "list":
            parser.addini(option.key, option.help, type="linelist")
        else:
            parser.addini(option.key, option.help)


def command_line_values(config: pytest.Config) -> dict[str, Any]:
    flags = (*EMBEDDED_FLAGS, *(option.flag for option in OPTIONS))
    values = {flag: config.getoption(flag, None) for flag in flags}
    values["--embedded-services"] = values["--embedded-services"] or None  # its default is ""
    return {flag: value for flag, value in values.items() if value is not None and value is not False}


def all_values(config: pytest.Config) -> dict[str, Any]:
    """The command line over the ini file, in which $NAME is expanded so that no token need be stored."""
    given = command_line_values(config)
    values: dict[str, Any] = {}
    for option in OPTIONS:
        if isinstance(value := config.getini(option.key), list) and value:
            values[option.flag] = [os.path.expandvars(line) for line in value]
        elif value:
            values[option.flag] = _beside_ini(config, option.flag, os.path.expandvars(value))
    if given.keys() & {"--mcp-url", "--mcp-qemu", "--mcp-bench"}:
        values.pop("--mcp-listen", None)
    if given.keys() & {"--target", "--mcp-bench", "--mcp-listen"}:
        values.pop("--mcp-url", None)  # asking for a chip means building for it
    if given.keys() & {"--mcp-url", "--mcp-qemu", "--mcp-bench", "--port"}:
        values.pop("--mcp-command", None)
    if "--mcp-command" in given:
        values.pop("--mcp-url", None)
        values.pop("--mcp-reset-command", None)
    if given.keys() & {"--mcp-url", "--mcp-command", "--mcp-qemu", "--port", "--mcp-listen"}:
        values.pop("--mcp-bench", None)
    return values | given


def repeat_options(config: pytest.Config, *, rerun: bool = False) -> list[str]:
    """This run's options as shell words, without their secrets."""
    words = [f"-c {shlex.quote(name)}"] if (name := config.getoption("inifilename")) else []
    return [*words, *as_words(command_line_values(config) | (rerun_report(config) if rerun else {}))]


def rerun_report(config: pytest.Config) -> dict[str, str]:
    """The option that keeps a printed command from replacing the report that printed it."""
    return {
        "--mcp-report": str(rerun_folder(Path(all_values(config).get("--mcp-report", DEFAULT_REPORT_DIR))))
    }


def as_words(values: dict[str, Any]) -> list[str]:
    words = []
    for flag, value in values.items():
        if flag in _SWITCHES and isinstance(value, str):  # from the ini file
            value = [True] * (value.strip().lower() in ("y", "yes", "true", "1", "on"))
        for text in value if isinstance(value, list) else [value]:
            words.append(flag if text is True else f"{flag}={shlex.quote(_without_secret(flag, text))}")
    return words


def _beside_ini(config: pytest.Config, flag: str, value: str) -> str:
    is_shipped_profile = flag == "--mcp-profile" and not value.lower().endswith(".toml")
    if flag not in _INI_PATHS or is_shipped_profile or config.inipath is None:
        return value
    return str(config.inipath.parent / os.path.expanduser(value))


def _without_secret(flag: str, text: str) -> str:
    from hil.config.addresses import parse_url, shown_header

    if flag == "--mcp-header":
        return shown_header(text)
    return parse_url(text).shown if flag == "--mcp-url" else text

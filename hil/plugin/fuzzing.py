"""What the fuzz suite needs of pytest: its options, a way to show progress, and the replay command."""

import contextlib

import pytest

from hil.fuzz_runner.options import FuzzOptions
from hil.plugin import options
from hil.text import printable

FUZZ_OPTIONS = pytest.StashKey[FuzzOptions]()
_NOT_FOR_REPLAY = ("--mcp-fuzz-", "--mcp-transport", "--mcp-revision", "--mcp-baseline", "--mcp-effort")


def show_progress(config: pytest.Config, text: str) -> None:
    """Writes a line to the terminal from inside a test, whose output is otherwise captured."""
    capture = config.pluginmanager.get_plugin("capturemanager")
    if terminal := config.pluginmanager.get_plugin("terminalreporter"):
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            terminal.write_line(printable(text))
            terminal.flush()


def replay_options(config: pytest.Config) -> list[str]:
    """The options that reach the same device. `mcp-hil replay` reads no ini file, so those are included."""
    values = options.all_values(config) | options.rerun_report(config)
    return options.as_words({flag: v for flag, v in values.items() if not flag.startswith(_NOT_FOR_REPLAY)})

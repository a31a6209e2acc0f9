"""The interface to one build system, and running its tool."""

import os
import re
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from hil.bench.console.console import decode_line
from hil.bench.options import BenchOptions, Progress
from hil.bench.processes import end_process
from hil.bench.source_paths import original_paths
from hil.errors import BenchError, ConfigError

MAX_BUILD_SECONDS = 3600
_QUERY_SECONDS = 120
_STEP = re.compile(r"\[(\d+)/(\d+)\] ")
_ERROR = re.compile(r"\berror\b:|CMake Error|undefined reference|^ERROR\b|^Error\b")
_ERROR_LINES = 20


@dataclass(frozen=True)
class Tool:
    """An installed build tool."""

    command: tuple[str, ...]
    version: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)  # what it needs on top of ours

    @property
    def name(self) -> str:
        return Path(self.command[-1]).name

    def ask(self, *arguments: str) -> str:
        """The output of a short command."""
        try:
            done = subprocess.run(
                [*self.command, *arguments],
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_QUERY_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BenchError(f"{self.name} does not run: {error}", "Check its installation.") from None
        if done.returncode:
            lines = filter(None, map(decode_line, (done.stderr or done.stdout).splitlines()))
            problem = "\n  ".join([f"{self.name} {arguments[0]} failed:", *list(lines)[-5:]])
            raise BenchError(problem, "Fix the error and run again.")
        return done.stdout.decode(errors="replace")


@dataclass(frozen=True)
class BuildJob:
    """One build of a project. `work` is its own folder in the cache, and lasts from run to run."""

    project: Path
    options: BenchOptions
    tool: Tool
    work: Path
    progress: Progress
    usb_console: bool = False  # the board is attached by the chip's own USB port

    def run(self, *arguments: str, advice: str = "Fix the error and run again.") -> None:
        """Run the tool with its output in a log. If it fails, show its first errors."""
        log = self.work / "build.log"
        try:
            process = subprocess.Popen(
                [*self.tool.command, *arguments],
                cwd=self.work,
                env={**os.environ, **self.tool.environment},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise BenchError(f"{self.tool.name} did not start: {error}", "Check its installation.") from None
        watchdog = threading.Timer(MAX_BUILD_SECONDS, end_process, [process])
        watchdog.daemon = True
        assert process.stdout
        errors: list[str] = []
        last: deque[str] = deque(maxlen=_ERROR_LINES)
        shown_at = 0.0
        try:
            watchdog.start()
            with log.open("wb") as file:
                while raw := process.stdout.readline(65536):
                    file.write(raw)
                    line = original_paths(decode_line(raw))[:400]
                    if step := _STEP.match(line):
                        if time.monotonic() - shown_at > 5:
                            shown_at = time.monotonic()
                            self.progress(f"Building: step {step[1]} of {step[2]}")
                    elif line:
                        last.append(line)
                        if len(errors) < _ERROR_LINES and (errors or _ERROR.search(line)):
                            errors.append(line)
            status = process.wait()
        finally:
            watchdog.cancel()
            end_process(process)
            process.stdout.close()
        if status:
            what = "was stopped" if status < 0 else "failed"
            problem = "\n  ".join([f"The firmware build {what}:", *(errors or last)])
            raise BenchError(problem, f"{advice} The whole output is in {log}.")


class Builder(Protocol):
    """Builds one kind of project with that kind's own tool."""

    system: str
    how_to_install: str
    usual_output: str  # where its users' own builds lie in a project

    def is_project(self, folder: Path) -> bool: ...

    def find_tool(self) -> Tool | None: ...

    def build(self, job: BuildJob) -> Path:
        """Build without writing to the project, and return the build folder."""


def choose(
    chips: Mapping[str, str | None], defaults: Sequence[str], chip: str, what: str, option: str
) -> str:
    """The one configuration for a chip. `chips` has None for one whose chip shows only once it is built."""
    fitting = [name for name in chips if chips[name] == chip] or [name for name in chips if not chips[name]]
    fitting = [name for name in fitting if name in defaults] or fitting
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise ConfigError(
            f"Several {what}s fit {chip}: {', '.join(fitting)}. Choose one, as in {option} {fitting[0]}."
        )
    listing = ", ".join(f"{name} ({other})" for name, other in chips.items()) or "none"
    raise ConfigError(
        f"No {what} is for {chip}. The project has: {listing}. Change --target, or name one with {option}."
    )

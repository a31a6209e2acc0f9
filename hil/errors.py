"""Errors, named for whose fault they are."""


class ConfigError(Exception):
    """A bad option, profile or inventory. The message names the file, the key and the fix."""


class BenchError(Exception):
    """Trouble with the bench, not the firmware: no board, a failed build, a dead URL."""

    def __init__(self, problem: str, next_step: str) -> None:
        super().__init__(f"{problem}\nNext step: {next_step}")
        self.problem = problem
        self.next_step = next_step


class DeviceError(Exception):
    """The firmware misbehaved."""


class Violation(DeviceError):
    """A requirement is broken, in one way or several. Without an id, it is the running check's own."""

    def __init__(self, *findings: str, requirement: str | None = None) -> None:
        super().__init__("\n".join(findings))
        self.findings = findings
        self.requirement = requirement


class NoReply(Violation):
    """A request was refused by its transport, dropped, answered late or never answered."""


class SessionEnded(NoReply):
    """The device ended a session that was unused or an earlier check's, which a server may do at any time."""


class Blocked(Violation):
    """A step that many tests depend on failed, such as the handshake. It is reported once for them all."""


class SkipCheck(Exception):
    """The check does not apply to this device. The message says why, and what would enable it."""


class CheckPrevented(SkipCheck):
    """The check applies to this device, but something stopped it. The run is then incomplete.

    The reason completes "not run, as ...". `blocked_by` names a broken requirement that stopped it.
    """

    def __init__(self, reason: str = "", *, blocked_by: str | None = None) -> None:
        super().__init__(reason or f"{blocked_by} is broken")
        self.blocked_by = blocked_by


class NoRoomForSession(CheckPrevented):
    """The device's table is full of our own sessions, as it lets no client end one."""

    def __init__(self) -> None:
        super().__init__(
            "the device's session table is full: let DELETE end a session or a new one replace the oldest "
            "(with --port or --mcp-reset-command, most checks run all the same)"
        )

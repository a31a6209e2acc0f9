"""Describing the device that a test ran against."""

from hil.client.tool_policy import allow_options
from hil.device.after_test import HealthCheck
from hil.device.context import CheckContext
from hil.device.device import Device
from hil.report.results import Tested
from hil.text import printable
from hil.verdict.renames import renamed_arguments, renamed_tools
from hil.verdict.sdks import recognise_sdk


def describe(device: Device, sdk: str | None = None) -> Tested:
    server = " ".join(
        str(device.server_info[key]) for key in ("name", "version") if key in device.server_info
    )
    forbidden = [printable(name, 128) for name in device.policy.untested]
    board, endpoint = device.board, device.endpoints.get(device.primary)
    has_printed = board is not None and bool(board.console.mark())
    is_command = board is not None and board.info.kind == "command"  # whose end is always seen
    return Tested(
        **(vars(board.info) if board else {"kind": "url"}),
        address=device.address,
        firmware=str(device.firmware) if device.firmware else None,
        server=printable(server, 80) or None,
        power_save=(printable(board.network.announced.get("power_save", ""), 20) or None) if board else None,
        sdk=sdk,
        silent_console=board is not None and board.info.port is not None and not has_printed,
        hides_restarts=not (device.health.sees_restarts or device.health.gone or has_printed or is_command),
        idle_method=endpoint.idle_method if endpoint else None,
        untested_tools=forbidden,
        withdrawn_tools=[printable(name, 128) for name in device.policy.listed if name in device.withdrawn],
        renamed_tools={old: printable(new, 128) for old, new in renamed_tools(device).items()},
        renamed_arguments={
            printable(tool, 128): {old: printable(new, 128) for old, new in names.items()}
            for tool, names in renamed_arguments(device).items()
        },
        allow_line=allow_options(device.policy.suggested),
        unmatched_allows=device.policy.unmatched(_allowances(device)),
    )


def _allowances(device: Device) -> list[str]:
    """A pattern in allow_tools may be meant for another variant of the firmware, as in shipped profiles."""
    names = [each for each in device.profile.allow_tools if "*" not in each]
    return [*device.settings.allow_tools, *names, *device.profile.allow_few_calls]


def sdk_of(context: CheckContext, health: HealthCheck) -> str | None:
    if context.settings.simulated:
        return None
    replies = (entry.text for entry in context.transcript.entries if entry.label == "received")
    options = context.device.board.sdkconfig if context.device.board else {}
    return recognise_sdk([name for name in options if options[name]], "\n".join([*replies, *health.console]))

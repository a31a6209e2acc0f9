"""The sentences that open and close every report, so that all of them say the same."""

import re
from collections import Counter

from hil.report.incomplete import incomplete_line
from hil.report.results import Results, Tested
from hil.text import printable

_VERDICTS = {0: "Passed", 1: "Failed", 2: "Interrupted", 10: "Bench trouble", 11: "Incomplete"}
_OPTION = re.compile(r"\badd (--(?:mcp-revision \S+|mcp-effort \S+|mcp-transport \S+|port))")
_MAX_OPTIONS = 2
_UNSEEN_RESTARTS = (
    "A quick restart would have gone unseen, as no console, session or uptime could show it. "
    "Add --port, or allow a tool that tells the uptime."
)


def verdict(results: Results) -> str:
    """Release 0.1.0 exited 0 though checks had not run."""
    code = results.exit_code or (11 if incomplete_line(results) else 0)
    return _VERDICTS.get(code, "Not completed")


def headline(results: Results) -> str:
    """The verdict, how many causes there are or what has changed, and how much did not run."""
    word, incomplete = verdict(results), incomplete_line(results)
    failed, fixed, known = (len(results.having(status)) for status in ("failed", "fixed", "known"))
    causes = number(failed, "cause") if failed else ""
    if known or fixed or results.profile:
        partly = {cause.id for cause in results.having("partly-fixed")}
        known -= sum(cause.id in partly for cause in results.having("known"))
        in_part = f" {len(partly)} fixed in part," if partly else ""
        causes = f"{number(failed, 'new cause')}, {fixed} fixed,{in_part} {known} unchanged"
    if word == "Incomplete" and incomplete:
        return f"{incomplete} {causes}." if causes else incomplete
    return " ".join(filter(None, [f"{word}: {causes}." if causes else f"{word}.", incomplete]))


def checks(results: Results) -> str:
    """As on pytest's last line, where a warning passes and a known failure is xfailed."""
    counts = results.counts
    warned = f" ({counts['warning']} with a warning)" if counts["warning"] else ""
    parts = [
        (counts["failed"], "failed"),
        (counts["passed"] + counts["warning"], f"passed{warned}"),
        (counts["known"], "known"),
        (counts["not-run"], "not run"),
    ]
    return f"Checks: {', '.join(f'{count} {word}' for count, word in parts if count) or 'none applied'}."


def notes(results: Results) -> list[str]:
    """What a reader should know before the causes."""
    silent = [
        f"The console on {device.port} printed nothing, so only the network could show a crash. "
        "Check --port and --baud."
        for device in results.devices
        if device.silent_console
    ]
    return [*silent, *filter(None, [_ownership(results)])]


def describe_device(device: Tested) -> str:
    what = {
        "board": f"an {device.chip or 'ESP'} board on {device.port}",
        "emulator": f"an emulated {device.chip} (QEMU, not a board)",
        "simulator": "the simulator (not a board)",
        "command": "a command on this computer (not a board)",
        "url": "a running device",
    }[device.kind]
    details = [
        device.firmware,
        device.server and f'"{device.server}"',
        device.elf_sha256 and f"ELF {device.elf_sha256[:9]}",
    ]
    what = f"{device.name}, {what}" if device.name else what
    return ", ".join([f"{what} at {device.address}" if device.address else what, *filter(None, details)])


def coverage(results: Results) -> str | None:
    judged = [outcome for outcome in results.outcomes if outcome.status not in ("skipped", "not-run")]
    if not (routes := [outcome for outcome in judged if outcome.revision]):
        return None
    transports = ", ".join(dict.fromkeys(outcome.transport for outcome in routes))
    revisions = ", ".join(sorted({outcome.revision for outcome in routes}))
    requirements = number(len({outcome.requirement for outcome in judged} - {None}), "requirement")
    return f"Covered: {requirements}, over {transports}, in MCP {revisions}."


def blind_spots(results: Results) -> list[str]:
    """What the run could not have seen, or had to leave out."""
    unseen = [_UNSEEN_RESTARTS] * any(device.hides_restarts for device in results.devices)
    tools = ", ".join(dict.fromkeys(tool for device in results.devices for tool in device.withdrawn_tools))
    left_out = f"Tools left out of the checks, as a call takes the device down: {printable(tools, 200)}"
    failing = dict.fromkeys(tool for each in results.outcomes for tool in each.data.get("failing_tools", ()))
    barely_tested = (
        f"Tools that fail on valid arguments, so were hardly tested: {printable(', '.join(failing), 400)}. "
        "Mend them, or give [hints.arguments] in a profile."
    )
    return unseen + [left_out] * bool(tools) + [barely_tested] * bool(failing)


def more_coverage(results: Results) -> str | None:
    """The options that the most skipped checks ask for."""
    options = Counter(option for reason in _skips(results).elements() for option in _OPTION.findall(reason))
    best = [f"{option} ({number(count, 'check')})" for option, count in options.most_common(_MAX_OPTIONS)]
    return f"To cover more, add {' or '.join(best)}." if best else None


def skips(results: Results) -> list[tuple[str, int]]:
    """Why checks did not apply, commonest first."""
    return _skips(results).most_common()


def number(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _ownership(results: Results) -> str | None:
    failed = results.having("failed")
    sdks = " and ".join(dict.fromkeys(device.sdk for device in results.devices if device.sdk))
    if not (sdks and failed):
        return None
    theirs = sum(cause.sdk is not None for cause in failed)
    known = f"Built on {sdks}, whose shipped profile knows {theirs or 'none'} of these causes as the SDK's"
    return f"{known}; look for the rest in your code." if 0 < theirs < len(failed) else f"{known}."


def _skips(results: Results) -> Counter[str]:
    return Counter(
        outcome.reason for outcome in results.outcomes if outcome.status == "skipped" and not outcome.rule
    )

"""A campaign inside a test: from the options to outcomes and saved cases."""

import contextlib
import gc
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hil.client.tool_policy import ToolPolicy, allow_options
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.fuzz import inputs
from hil.fuzz.campaign import NOT_ALLOWED, Campaign
from hil.fuzz.driver import Driver
from hil.fuzz.investigator import Investigator
from hil.fuzz.screen import Screen
from hil.fuzz.sender import IN_FLIGHT
from hil.fuzz.steps import Case
from hil.fuzz.surface import Surface, Tool
from hil.fuzz.target import CRASH, HANG
from hil.fuzz_runner.corpus import load_corpus, save_case
from hil.fuzz_runner.lanes import Lanes
from hil.fuzz_runner.options import QUICK_SEED, FuzzOptions
from hil.fuzz_runner.outcomes import outcome_of
from hil.fuzz_runner.target import DeviceTarget, Gauge
from hil.report.results import Outcome
from hil.verdict.known_failures import fatal_inputs
from hil.wire.jsonrpc import Json


@dataclass(frozen=True)
class Surroundings:
    """What pytest and the other suites provide."""

    describe_tool: Callable[[CheckContext, Json], Tool | None]
    gauge: Gauge
    progress: Callable[[str], None]
    replay_options: list[str]


def fuzz(context: CheckContext, options: FuzzOptions, around: Surroundings) -> None:
    """Its findings become outcomes of their own, even if the device is lost on the way."""
    only_replay = options.budget.cases == 0
    saved = {
        path: each
        for path, each in load_corpus(options.corpus).items()
        if each.transport == context.transport or options.corpus.is_file()
    }
    if only_replay and not saved:
        raise SkipCheck(f"no saved case is for {context.transport}")
    gc.collect()
    gc.freeze()  # Hypothesis has been loaded, and need not be searched for garbage again and again
    surface = survey(context, around.describe_tool)
    target = DeviceTarget(context, around.gauge)
    is_fatal = context.device.endpoints[context.transport].observed.first_requests.forbids
    driver = Driver(target, surface, Screen(surface, context.device.policy, is_fatal))
    known = () if only_replay or target.can_reset else context.profile.known_failures
    unwanted = fatal_inputs(
        known,
        Outcome(
            requirement=None, case="", status="passed", transport=context.transport, revision=context.revision
        ),
    )
    if unwanted or only_replay:
        context.data["left_out"] = "generated inputs" if only_replay else "fatal inputs"
    campaign = Campaign(
        driver, Lanes(context, target, around.gauge), options.budget, around.progress, unwanted
    )
    # A device that is known to hang, and that we cannot reset, gives no second try to find the input.
    alone = bool(unwanted) or (
        not target.can_reset and any(each.cause == IN_FLIGHT for each in saved.values())
    )
    found = campaign.investigator
    generated = inputs.cases(surface, target.transport, options.seed)
    try:
        campaign.learn()
        # A saved case may well be a hang, which would end the run if there is no reset.
        if saved_go_last := not target.can_reset and not only_replay:
            campaign.explore(generated, alone=alone)
        for each in saved.values():
            campaign.replay(each.cause, each.case)
        if unsent := found.tally[NOT_ALLOWED]:
            around.progress(f"fuzz: {unsent} of {len(saved)} saved cases were not sent: see --mcp-allow-tool")
        if not (only_replay or saved_go_last):
            campaign.explore(generated)
        driver.revive()
    finally:
        with driver.hurried(1):
            target.close()
        _report(context, found, driver, options, around, {each.case: path for path, each in saved.items()})
    if only_replay and found.tally[NOT_ALLOWED]:
        raise CheckPrevented(_why_unsent([each.case for each in saved.values()], context.device.policy))
    if found.cut_short:
        raise CheckPrevented(found.cut_short)


def survey(context: CheckContext, describe_tool: Callable[[CheckContext, Json], Tool | None]) -> Surface:
    mcp = context.connect()

    def listed(listing: Callable[[], list[Json]]) -> list[Json]:
        with contextlib.suppress(Violation, SkipCheck):  # the conformance checks say what is wrong
            return listing()
        return []

    tools = list(filter(None, (describe_tool(context, tool) for tool in listed(mcp.allowed_tools))))
    offers = listed(mcp.resources), listed(mcp.resource_templates), listed(mcp.prompts)
    context.release(mcp)
    capabilities = {name: value for name, value in mcp.capabilities.items() if mcp.declares(name)}
    return Surface(context.revision, capabilities, tools, *offers, mcp.idle_method, mcp.request_fields())


def _why_unsent(cases: list[Case], policy: ToolPolicy) -> str:
    payloads = b"".join(step.payload for case in cases for step in case if b"tools/call" in step.payload)
    named = dict.fromkeys(re.findall(r'"name":\s*"([^"]*)"', payloads.decode(errors="replace")))
    if tools := [name for name in named if not policy.allows(name)]:
        return f"a saved case needs a tool that is not allowed: add {allow_options(tools)}"
    return "a saved case is not safe to send with the tools that are allowed: see --mcp-allow-tool"


def _report(
    context: CheckContext,
    found: Investigator,
    driver: Driver,
    options: FuzzOptions,
    around: Surroundings,
    saved: dict[Case, Path],
) -> None:
    context.data |= {"seed": options.seed, **found.tally, "reboots": driver.reboots}
    context.data |= {"findings": len(found.findings), "seconds": round(found.seconds, 1)}
    sent = found.tally["cases"] + found.tally["saved cases"]
    context.transcript.examined += driver.examined
    context.transcript.examined.update({CRASH: sent, HANG: sent})
    for key, breach in driver.ordinary.items():
        context.transcript.breaches.setdefault(key, breach)
    outcomes = context.data["outcomes"] = []
    for finding in found.findings:
        path = saved.get(finding.case)
        try:
            if path is None and options.budget.cases != 0:
                cause, requirement = finding.cause.label, finding.symptom.requirement
                path = save_case(
                    options.corpus, requirement, cause, context.transport, context.revision, finding.case
                )
        finally:
            outcomes.append(
                outcome := outcome_of(finding, context, driver.surface, path, around.replay_options)
            )
        if context.settings.nightly or options.seed != QUICK_SEED:
            outcome.rerun = f"--mcp-fuzz-seed={options.seed}"

"""The simulator's faults for the fuzzer, each with the least input that shows it."""

from hil.fuzz.steps import ID, SIDE, STRANGER, Step
from hil.fuzz_runner.corpus import load_corpus
from hil.sim.faults import all_faults
from hil.wire import jsonrpc

FUZZ = "suites/protocol/fuzz"
REVISION = "--mcp-revision=2025-11-25"
FAULTS = {fault.name: fault for fault in all_faults() if fault.breaks[0].startswith("fuzz.")}


def ask(method, params=None, **step):
    return Step(payload=jsonrpc.encode(jsonrpc.request(ID, method, params)), **step)


def call(name, /, **arguments):
    return ask("tools/call", {"name": name, "arguments": arguments})


def on_status(method):
    return ask(method, {"uri": "device://status"}, client=SIDE)


# For each fault: a part of its finding's name, and the shrunk case. None where several are equally small.
EXPECTED = {
    "argument-overflows-buffer": ("hil.echo_string", [call("hil.echo_string", value="a" * 256)]),
    "array-overflows-table": ("hil.echo_array", [call("hil.echo_array", value=[0] * 33)]),
    "brightness-is-cut-to-a-byte": ("set_brightness", [call("self.screen.set_brightness", brightness=256)]),
    "client-name-damages-the-heap": (
        "initialize",
        [ask("initialize", {"clientInfo": {"name": "a" * 201}}, client=STRANGER), ask("ping", repeat=4)],
    ),
    "echo-is-cut-inside-a-character": ("breaks a character", None),
    "empty-completion-is-unanswered": (
        "completion/complete",
        [ask("completion/complete", {"argument": {"name": ""}})],
    ),
    "fetched-task-works-again": ("a finished task", None),
    "integer-wraps-to-negative": ("hil.echo_integer", [call("hil.echo_integer", value=2**31)]),
    "level-is-taken-for-a-string": ("logging/setLevel", [ask("logging/setLevel", {"level": 0})]),
    "log-message-is-a-format": ("hil.log", [call("hil.log", message="%s")]),
    "long-cursor-leaks": ("prompts/list", [ask("prompts/list", {"cursor": "a" * 101})]),
    "negative-number-is-an-internal-error": ("hil.echo_number", [call("hil.echo_number", value=-1)]),
    "parser-recurses-without-limit": ("deep nesting", [Step(payload=b"[" * 120)]),
    "percent-at-end-of-uri-hangs": ("resources/read", [ask("resources/read", {"uri": "%"})]),
    "prompt-argument-off-by-one": ("prompts/get", [ask("prompts/get", {"arguments": {"device": "a" * 64}})]),
    "second-unsubscribe-frees-twice": (
        "resources/unsubscribe",
        [on_status("resources/subscribe"), *[on_status("resources/unsubscribe")] * 2],
    ),
    "session-header-overflows-buffer": (
        "MCP-Session-Id",
        [ask("ping", headers=(("MCP-Session-Id", "a" * 128),))],
    ),
    "uri-is-echoed-unescaped": ("resources/read", None),
}


def planting(faults):
    return [f"--mcp-sim-fault={name}" for name in faults]


ALL_AT_ONCE = [FUZZ, REVISION, "--mcp-timeout=3", *planting(EXPECTED)]


def findings_for(run, fault):
    return [
        outcome
        for outcome in run.outcomes("failed")
        if outcome.requirement == FAULTS[fault].breaks[0] and EXPECTED[fault][0] in outcome.case
    ]


def saved_steps(run, outcome):
    return next(
        list(each.case) for each in load_corpus(run.folder / "corpus").values() if each.cause == outcome.case
    )

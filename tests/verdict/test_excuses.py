"""What an accepted cause excuses, and when it counts as fixed."""

import re

import pytest

from hil.api.changes import argument_renames
from hil.config.profile import load_profile
from hil.report.overview import headline
from hil.verdict.collector import ResultCollector
from hil.verdict.judge import Verdict
from hil.verdict.known_failures import apply_known, fatal_in, fatal_inputs
from tests.verdict.made_up import (
    PANIC,
    accept,
    check,
    crash,
    fuzzed,
    rule,
    run_of,
    statuses,
    wrong_id,
    wrong_type,
)

DEEP = "[" * 900


def echo(sent):
    return rule("jsonrpc.utf8", "a message", f"In a message, bytes {sent} are not UTF-8.", sent=f"\\x{sent}")


def fuzzed_crash(label, *frames):
    return fuzzed("fuzz.no-crash", label, PANIC, backtrace=frames)


def leak(size):
    return check("perf.no-leak", "leaks", f"resources/read loses {size} bytes a call.")


def restart(case, method):
    return crash(case, finding="The device restarted.", sent=f'{{"method":"{method}","x... (70000 in all)')


def broken_character(tool, sent, label="input", byte="e2"):
    text = f"In a reply to tools/call, bytes {byte} are not UTF-8. (jsonrpc.utf8)"
    return fuzzed("fuzz.well-formed-reply", f"{tool} breaks a character", text, traffic=[(label, sent)])


HUNG = "The device stopped answering."
ODD_RESPONSE = check("robustness.odd-input", "odd_response_is_survived", HUNG, broke="robustness.no-hang")
FUZZED_RESPONSE = fuzzed("fuzz.no-hang", "zero in id", HUNG, traffic=[("input", '{"id":0,"result":[]}')])

SAME = {
    "another tool echoes a surrogate": tuple(broken_character(tool, r"\ud800", byte="ed") for tool in "ab"),
    "stored text shows elsewhere": (
        broken_character("status", "{}"),
        broken_character("log", "é", "last sent"),
    ),
    "other broken framing": tuple(
        fuzzed("fuzz.no-hang", label, HUNG) for label in ("cut", "raw with zero in Host")
    ),
    "other input that does not parse": (
        crash("a", finding="The device restarted.", sent='{"id":1'),
        fuzzed("fuzz.no-crash", "bad bytes", "The device restarted.", traffic=[("input", '{"a":"\\xff"}')]),
    ),
    "the fuzzer meets a check's hang": (ODD_RESPONSE, FUZZED_RESPONSE),
    "a check meets the fuzzer's hang": (FUZZED_RESPONSE, ODD_RESPONSE),
    "another check, with no console": (restart("a", "ping"), restart("b", "ping")),
    "another check loses the race": tuple(check("tasks.cancel", case, "It went on.") for case in "ab"),
    "other bytes": (echo("ff"), echo("e6 bc")),
    "the fuzzer meets a check's cause": (
        wrong_type("fan"),
        fuzzed("fuzz.invalid-refused", "a tool accepts a wrong type", "fan accepted a wrong type in m."),
    ),
    "a rebuild": (crash("a", "0x42001000 read_id at a.c:10"), crash("a", "0x42001a00 read_id at a.c:14")),
    "another seed": (
        fuzzed_crash("zero in id", "0x42001000"),
        fuzzed_crash("a fraction in id", "0x42001000"),
    ),
    "shrunk less far": (
        fuzzed_crash("fan with long text in name"),
        fuzzed_crash("fan with long text in name, a NUL in name"),
    ),
    "damaged memory": (crash("a", "0x42001000 tlsf_free", sent=DEEP), crash("a", "0x42009000 f", sent=DEEP)),
    "another measurement": (leak(16), leak(17)),
}
OTHER = {
    "tool that cuts its argument": (broken_character("fan", "é"), broken_character("led", "é")),
    "hang": (ODD_RESPONSE, fuzzed("fuzz.no-hang", "fan with zero in rpm", HUNG)),
    "method, with no console": (restart("a", "ping"), restart("a", "resources/read")),
    "method": (wrong_id("resources/templates/list"), wrong_id("resources/read a://b")),
    "tool of a rule": (wrong_id("tools/call fan"), wrong_id("tools/call fan_2")),
    "tool of a check": (wrong_type("fan"), wrong_type("fan", "led")),
    "tool of the fuzzer": (
        wrong_type("fan"),
        fuzzed("fuzz.invalid-refused", "a tool accepts a wrong type", "led accepted a wrong type in n."),
    ),
    "check": (wrong_type("fan"), wrong_type("fan", case="bad[null]")),
    "transport": (wrong_type("fan"), wrong_type("fan").model_copy(update={"transport": "uart"})),
    "addresses": (crash("a", "0x42001000", "0x42002000"), crash("a", "0x42001000", "0x42007000")),
    "caller": (crash("a", "0x4000 strlen", "0x4200 log_id"), crash("a", "0x4000 strlen", "0x4200 copy_name")),
    "assert": tuple(
        crash("a", "0x4001 panic_abort", "0x4002 esp_system_abort", "0x4003 abort", f"0x4200 {function}")
        for function in ("f", "g")
    ),
    "null string": tuple(crash(case, "0x40058eb6", "0x420491b8 _vfprintf_r") for case in "ab"),
    "another tool's lambda": tuple(
        fuzzed_crash(
            f"{tool} with name left out",
            "0x4000 strlen",
            f"0x4200 operator() at a.ino:{line}",
            "0x4201 serve",
        )
        for tool, line in (("fan", 10), ("led", 20))
    ),
    "a lambda inlined in std::function": tuple(
        crash(
            "a",
            f"0x4200 std::_Function_handler<void (), setup()::{{lambda()#{n}}}>::_M_invoke() at a.ino:{n}",
            sent=f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"tool_{n}"}}}}',
        )
        for n in (1, 2)
    ),
    "a sanitizer's stack": tuple(
        crash(
            "a",
            "__interceptor_strlen at x.inc:3",
            f"{name} at a.c:3",
            "serve at a.c:9",
            finding="sanitizer: AddressSanitizer: SEGV",
        )
        for name in ("led", "fan")
    ),
    "backtrace of deep input": (crash("a", "0x42001000", sent=DEEP), crash("a", "0x42009000", sent=DEEP)),
    "fuzzed backtrace": (fuzzed_crash("zero in id", "0x42001000"), fuzzed_crash("zero in id", "0x42002000")),
    "fuzzed member": (fuzzed_crash("fan with long text in name"), fuzzed_crash("fan with long text in mode")),
    "crash in a known check": (check("robustness.odd-input", "a", "It is wrong."), crash("a")),
}


@pytest.fixture
def profile(tmp_path):
    return tmp_path / "device.toml"


@pytest.mark.parametrize("name", [*SAME, *OTHER])
def test_an_excuse_covers_its_cause_and_no_other(profile, name):
    accepted, later = (SAME | OTHER)[name]
    assert accept(profile, accepted).added == 1
    assert statuses(profile, accepted) == ["known"]
    assert ("failed" in statuses(profile, later)) == (name in OTHER)
    accept(profile, accepted, later)
    assert set(statuses(profile, accepted, later)) == {"known"}


def test_only_what_is_new_in_a_known_check_is_shown_as_new(profile):
    accept(profile, wrong_type("fan"))
    causes = run_of(wrong_type("fan", "led"), profile=profile).causes
    assert [(cause.status, cause.subjects) for cause in causes] == [("failed", ["led"]), ("known", ["fan"])]
    assert causes[0].reason == "The profile has this cause only in another form: fan"
    done = accept(profile, wrong_type("fan", "led"))
    assert (done.added, done.changed) == (0, 1)


def test_a_fix_that_uncovers_another_symptom_is_acknowledged(profile):
    accept(profile, check("session.ended-404", "deleted", "A POST got 200."))
    (cause,) = run_of(check("session.ended-404", "deleted", "A GET got 400."), profile=profile).causes
    assert (cause.status, cause.reason.partition(", ")[2]) == (
        "failed",
        "which did not show: A POST got 200.",
    )


@pytest.mark.parametrize(
    "outcome",
    [
        fuzzed("fuzz.no-hang", "not reproduced", "The device stopped answering."),
        rule("tools.list", *["tools/list got no reply: cannot connect (Connection refused)."] * 2),
    ],
)
def test_a_catch_all_is_neither_written_nor_honoured(profile, outcome):
    entry = (
        f"[[known_failures]]\nrequirement = '{outcome.requirement}'\ncase = '{outcome.case}'\nreason = 'r'\n"
    )
    profile.write_text(f"format = 1\n{entry}")
    assert statuses(profile, outcome) == ["failed"]
    done = accept(profile, outcome)
    assert (done.added, done.removed, len(done.refused), profile.read_text()) == (0, 1, 1, "format = 1\n")


def test_a_fix_is_reported_once_all_its_checks_have_run(profile):
    first, second = wrong_type("fan", case="a"), wrong_type("led", case="b")
    passes = [check("tools.validate-input", case) for case in "ab"]
    accept(profile, first, second)
    assert statuses(profile, passes[0]) == ["partly-fixed"]
    assert statuses(profile, second) == ["known"]
    assert statuses(profile, *passes) == ["fixed"]
    assert statuses(profile, passes[0], second) == ["partly-fixed", "known"]
    assert statuses(profile, passes[0], second, untested_tools=["fan"]) == ["known"]
    accept(profile, passes[0], second)
    assert statuses(profile, first, second) == ["failed", "known"]
    assert (accept(profile, *passes).removed, load_profile(str(profile)).known_failures) == (1, ())


def test_a_cause_that_is_fixed_in_part_is_not_counted_as_unchanged(profile):
    accept(profile, wrong_type("fan", "led"), wrong_id("ping"))
    results = run_of(wrong_type("led"), wrong_id("ping"), profile=profile)
    assert headline(results) == "Passed: 0 new causes, 0 fixed, 1 fixed in part, 1 unchanged."


def test_a_tool_that_is_no_longer_allowed_is_not_fixed(profile):
    dotted = check("compat.name-characters", "names", "The tool \"fan\" has '.' in its name.")
    accept(profile, wrong_type("fan"), dotted)
    passes = [check("tools.validate-input", "bad[type]"), check("compat.name-characters", "names")]
    causes = run_of(*passes, profile=profile, untested_tools=["fan"]).causes
    assert [(cause.id, cause.status) for cause in causes] == [("compat.name-characters", "fixed")]


def test_a_renamed_tool_keeps_its_known_failures(profile):
    def defects(name):
        return (
            wrong_type(name, "fan_2"),
            wrong_id(f"tools/call {name}"),
            fuzzed_crash(f"{name} with zero in n"),
        )

    accept(profile, *defects("fan"))
    before, renamed = profile.read_text(), {"renamed_tools": {"fan": "vent"}}
    assert statuses(profile, *defects("vent"), **renamed) == ["known"] * 3
    accept(profile, *defects("vent"), **renamed)
    assert re.findall(r"^(?!reason).*\bfan\b", profile.read_text(), re.MULTILINE) == []
    assert profile.read_text().count("[[") == before.count("[[")
    assert statuses(profile, *defects("vent")) == ["known"] * 3


@pytest.mark.parametrize("others", [{}, {"led": "n"}, {"led": "level"}])
def test_a_renamed_argument_keeps_its_known_failures(profile, others):
    def tools(name):
        return {
            tool: {"inputSchema": {"properties": {each: {}}}}
            for tool, each in (others | {"fan": name}).items()
        }

    def defects(name):
        accepted = [f"{tool} accepted {each} as a string." for tool, each in (others | {"fan": name}).items()]
        labels = (f"fan with zero in {name}", f"fan with {name} left out")
        return check("tools.validate-input", "bad[type]", *accepted), *map(fuzzed_crash, labels)

    accept(profile, *defects("n"))
    renamed = {"renamed_arguments": argument_renames(tools("n"), tools("speed"))}
    assert "failed" in statuses(profile, *defects("speed"))
    assert statuses(profile, *defects("speed"), **renamed) == ["known"] * 3
    assert accept(profile, *defects("speed"), **renamed).added == 0
    assert statuses(profile, *defects("speed")) == ["known"] * 3


def test_a_rule_that_one_method_now_keeps_is_fixed_in_part(profile):
    def run(broken, checks="ab"):
        collector = ResultCollector("")
        known = load_profile(str(profile)).known_failures if profile.exists() else ()
        for case in checks:
            breaches = [
                rule("jsonrpc.error-object", "no code", "No code.", each, case)
                for each in broken.get(case, ())
            ]
            for breach in breaches:
                apply_known(breach, known)
            collector.add(Verdict(outcome=check("tools.list", case), breaches=breaches, listed=known))
        collector.close_rules()
        collector.finish(0)
        return collector.results

    def changes(*arguments):
        return [(cause.status, cause.findings) for cause in run(*arguments).having("fixed", "partly-fixed")]

    both = {"a": ["ping"], "b": ["prompts/get"]}
    accept(profile, *run(both).outcomes)
    assert changes(both) == changes(both, "a") == []
    assert changes({"a": ["ping"]}) == [("partly-fixed", ["prompts/get"])]
    assert changes({"b": ["prompts/get"]}, "a") == [("partly-fixed", ["a"])]
    assert changes({}) == [("fixed", [])]


def test_what_a_seed_adds_to_a_cause_is_neither_fixed_nor_forgotten(profile):
    lucky = fuzzed("fuzz.invalid-refused", "a tool accepts a wrong type", "led accepted a wrong type in n.")
    unlucky = wrong_type("fan"), check("fuzz.no-crash", "generated_inputs")
    accept(profile, wrong_type("fan"), lucky)
    assert statuses(profile, *unlucky) == ["known"]
    accept(profile, *unlucky)
    assert statuses(profile, wrong_type("fan"), lucky) == ["known"]
    assert statuses(profile, check("tools.validate-input", "bad[type]"))[0] == "fixed"


def test_what_only_the_fuzzer_finds_is_intermittent(profile):
    accept(profile, fuzzed_crash("zero in id"))
    assert statuses(profile, check("fuzz.no-crash", "generated_inputs")) == ["not-seen"]
    for left_out in ("fatal inputs", "generated inputs"):
        assert (
            statuses(profile, check("fuzz.no-crash", "generated_inputs", data={"left_out": left_out})) == []
        )


def test_what_depends_on_timing_is_intermittent(profile):
    accept(
        profile, rule("schema.result", "tasks/get ttl", "tasks/get ttl: is -1, expected more", "tasks/get")
    )
    assert statuses(profile, check("tasks.get", "first")) == ["not-seen"]


def test_the_races_of_an_sdk_are_accepted_unseen(profile):
    accept(profile, wrong_type("fan"), sdk="mcp-c-sdk")
    race = rule(
        "schema.result", "tasks/get status", 'tasks/get status: is "cancelling", expected', "tasks/get"
    )
    assert statuses(profile, race) == ["known"]
    assert statuses(profile, crash("a", sent=DEEP)) == ["failed"]


@pytest.mark.parametrize("sdk", ["mcp-c-sdk", None])
def test_catching_a_quick_task_while_it_runs_is_a_race(profile, sdk):
    case = "tasks.result-blocks", "result_waits_for_the_task_to_end"
    caught = check(*case, "tasks/result of a running task got error -32000 without waiting.")
    accept(profile, check(*case) if sdk else caught, sdk=sdk)
    assert statuses(profile, caught) == ["known"]
    assert statuses(profile, check(*case)) == ["not-seen"]


def test_a_race_of_an_sdk_is_accepted_in_all_its_forms(profile):
    accept(
        profile, check("http.no-stray-bytes", "a", "After a stream's DELETE, bytes came."), sdk="mcp-c-sdk"
    )
    assert statuses(profile, rule("http.well-formed", "invalid HTTP", "It is invalid HTTP.")) == ["known"]


def test_what_is_intermittent_in_an_sdk_is_accepted_as_that(profile):
    stall = ("http.stalled-client", "half_a_request_does_not_hold_up_others[body]")
    accept(profile, check(*stall, "While one client had sent half a body, another waited."), sdk="mcp-c-sdk")
    assert statuses(profile, check(*stall)) == ["not-seen"]


def test_a_warning_that_checks_wait_on_is_accepted(profile):
    warning = check("session.id-unique", "a", "Two sessions have one id.", status="warning")
    waiting = check("session.isolated", "b", status="not-run", blocked_by="session.id-unique")
    assert (accept(profile, warning).added, accept(profile, warning, waiting).added) == (0, 1)


def test_a_known_crash_names_what_provokes_it(profile):
    accept(
        profile,
        crash("a", "0x42001000"),
        fuzzed_crash("zero in id", "0x42001000"),
        wrong_type("fan", case="b"),
    )
    known = load_profile(str(profile)).known_failures
    assert [fatal_in(known, check("tools.list", case)) for case in "ab"] == [known[0], None]
    assert fatal_inputs(known, check("fuzz.no-crash", "generated_inputs")) == ["zero in id"]


@pytest.mark.parametrize("finder", [ODD_RESPONSE, FUZZED_RESPONSE], ids=["check", "fuzzer"])
def test_a_known_hang_is_kept_from_the_check_and_the_fuzzer_alike(profile, finder):
    accept(profile, finder)
    known = load_profile(str(profile)).known_failures
    assert fatal_in(known, ODD_RESPONSE) == known[0]
    assert "a response to no request" in fatal_inputs(known, ODD_RESPONSE)


@pytest.mark.parametrize(
    ("findings", "subject", "new"),
    [
        (["ping got -32601."], "tools/list", 0),
        (["ping got -32601."], "prompts/list", 1),
        ([], "tools/list", 1),
    ],
)
def test_adding_ping_makes_no_defect_of_its_stand_in_new(tmp_path, findings, subject, new):
    outcomes = wrong_id(subject), check("ping.empty-result", "a", *findings)
    accept(profile := tmp_path / "p.toml", *outcomes, idle_method="tools/list")
    later = run_of(wrong_id("ping"), check("ping.empty-result", "a"), profile=profile)
    assert (len(later.having("failed")), len(later.having("fixed"))) == (new, len(findings))

"""One cause is one finding, and hides no other."""

import re
from fnmatch import filter as matching
from pathlib import Path

import pytest

from hil.config.profile import SHIPPED, load_profile
from hil.report.page import write_reports
from hil.report.results import HARMS
from hil.report.terminal import summary
from hil.verdict.advice import advice_for, all_advice, harm_of
from hil.verdict.compatibility import add_compatibility
from hil.verdict.sdks import recognise_sdk
from hil.wire.requirements import catalogue
from tests.verdict.made_up import PANIC, check, crash, fuzzed, rule, run_of

DEEP = "[" * 900
SILENCE = "got no reply (nothing came back) where an error was due."
FRAMES = ("0x42001000 read_id at rpc.c:10", "0x42002000 serve at rpc.c:90")

RESTARTED = "The device restarted."
CUT_SHORT, NO_METHOD = '{"jsonrpc":"2.0","id":1', '{"jsonrpc":"2.0","id":1}'
FAN = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"fan"}}'


def restarts(*inputs, fuzzer=()):
    """One check's crash for each input, with no console."""
    return [crash(f"case {n}", finding=RESTARTED, sent=sent) for n, sent in enumerate(inputs)] + [
        fuzzed("fuzz.no-crash", f"label {n}", RESTARTED, traffic=[("input", sent)])
        for n, sent in enumerate(fuzzer)
    ]


ONE_CAUSE = {
    "a failed parse": restarts(
        *("body: {", CUT_SHORT, "[" * 120, '{"a":"\\xff"}', "(an empty message)"),
        fuzzer=["(raw) POST <target> HTTP/1.1", '{"a":<991 times [><991 times ]>}'],
    ),
    "a method that is taken for granted": restarts(
        "[]", "42", CUT_SHORT, NO_METHOD, '{"jsonrpc":"2.0","id":1,"result":{}}', fuzzer=['{"id":0}']
    ),
    "an unknown method": restarts(
        *(f'{{"jsonrpc":"2.0","id":1,"method":"{name}"}}' for name in ("mcp-hil/none", "prompts/list", "")),
        *(f'{{"jsonrpc":"2.0","method":"notifications/{name}"}}' for name in ("mcp-hil/none", "cancelled")),
        '{"jsonrpc":"2.0","id":1,"method":"mmm... (4000 in all)',
    ),
    "a member that is taken for granted": restarts(
        *(
            f'{{"jsonrpc":"2.0","id":1,"method":"initialize","params":{p}}}'
            for p in ("{}", '{"protocolVersion":1}')
        ),
        fuzzer=['{"jsonrpc":"2.0","id":1,"method":"initialize"}'],
    ),
    "a header": restarts(
        "HTTP GET, Origin: a", "HTTP OPTIONS, Origin: a, Accept: b", fuzzer=[f"(Origin: c) {FAN}"]
    ),
    "any long header": restarts(
        fuzzer=[f"({name}: {'a' * 600}) {FAN}" for name in ("Host", "User-Agent", "Accept")]
    ),
    "a tool, for checks and the fuzzer": restarts(FAN, fuzzer=[FAN]),
    "stray bytes that cut a reply's head short": [
        rule("http.well-formed", "invalid HTTP", "The reply is invalid HTTP."),
        fuzzed(
            "fuzz.well-formed-reply",
            "not reproduced",
            "Not valid JSON: Expecting value. (jsonrpc.valid-json)",
            traffic=[("last sent", "{}"), ("received", r"\r\n\r\nConnection: keep-alive\r\n\r\n{}")],
        ),
    ],
    "an odd response, alone or amid other steps": [
        fuzzed("fuzz.no-hang", "a wrong type in result", "It stopped."),
        fuzzed(
            "fuzz.no-hang",
            "answer, then roots_list",
            "It stopped.",
            traffic=[("input", '(answer, client 2) {"result":7}'), ("input", "(wait, 10 times)")],
        ),
    ],
    "a check, a rule and the fuzzer": [
        check("jsonrpc.response-id", "ids[big]", "The id 4294967297 came back as 2147483647."),
        rule("jsonrpc.response-id", "number id in a result", "A request's id came back changed.", "ping"),
        fuzzed("fuzz.well-formed-reply", "a large number in id", "It changed. (jsonrpc.response-id)"),
    ],
    "several tools": [
        check(
            "tools.validate-input", "bad[type]", "fan accepted rpm as a string.", "led accepted on as null."
        ),
        fuzzed("fuzz.invalid-refused", "a tool accepts a wrong type", "vent accepted a wrong type in angle."),
    ],
    "silence for anything invalid": [
        check("jsonrpc.parse-error", "a", f"Text that is not JSON (words) {SILENCE}"),
        check("jsonrpc.invalid-request", "b", f"An invalid request (null) {SILENCE}"),
        check("jsonrpc.null-id", "c", f"A request with a null id {SILENCE}", status="warning"),
    ],
    "one method that fails in many checks": [
        check(requirement, "a", "prompts/get got error -32603 where a result was due.")
        for requirement in ("prompts.get", "prompts.injection", "prompts.media-mime-type")
    ],
    "one backtrace": [crash("a", *FRAMES), fuzzed("fuzz.no-crash", "zero in id", PANIC, backtrace=FRAMES)],
    "one overflow that ends in several ways": [
        crash("a", *FRAMES, sent=DEEP),
        crash("b", "0x42003000 tlsf_malloc at tlsf.c:1", sent=DEEP),
        fuzzed("fuzz.no-hang", "deep nesting", "The device stopped answering."),
    ],
    "any response that the device cannot place": [
        fuzzed("fuzz.no-hang", label, "The device stopped answering.", traffic=[("input", text)])
        for label, text in [("a", '{"id":1,"result":"x"}'), ("b", '{"id":1e309,"result":{}}')]
    ],
    "any long message": [
        crash("a", finding="The device restarted.", sent='{"method":"ping","x... (70000 in all)'),
        fuzzed("fuzz.no-crash", "a long message", "The device restarted."),
    ],
    "any text that is not JSON, with no console": [
        crash(case, finding="The device restarted.")
        for case in ("text_that_is_not_json_is_refused[words]", "parse_error_has_its_code")
    ],
    "one tool that crashes, with no console": [
        crash(case, finding="The device restarted.", sent='{"method":"tools/call","params":{"name":"fan"}}')
        for case in "ab"
    ],
}
TWO_CAUSES = {
    "a failed parse and valid deep JSON": restarts(CUT_SHORT, f'{{"a":{"[" * 200}{"]" * 200}}}'),
    "a failed parse and a batch": restarts(CUT_SHORT, f"[{FAN}]"),
    "a missing method and a tool": restarts(NO_METHOD, fuzzer=[FAN]),
    "an unknown method and one that it has": [
        crash(
            name,
            finding=RESTARTED,
            sent=f'{{"jsonrpc":"2.0","id":1,"method":"{name}"}}',
            capabilities=["prompts"],
        )
        for name in ("mcp-hil/none", "prompts/get")
    ],
    "a call with no name and a tool": restarts('{"jsonrpc":"2.0","id":1,"method":"tools/call"}', FAN),
    "two long headers": restarts(fuzzer=[f"({name}: {'a' * 600}) {FAN}" for name in ("Host", "Accept")]),
    "two answers": [
        check("jsonrpc.parse-error", "a", f"Text that is not JSON (words) {SILENCE}"),
        check("jsonrpc.parse-error", "b", "Text (junk) got a successful result where an error was due."),
    ],
    "two findings of one check": [
        check("tools.validate-input", "a", "fan accepted rpm as a string.", "fan accepted rpm left out.")
    ],
    "two methods' results": [
        rule("schema.result", f"{method} x", f"{method} x: is missing, expected a string", method)
        for method in ("tools/list", "prompts/get")
    ],
    "two callers of the C library": [
        crash("a", "0x40058eb6 strlen", f"0x42005000 {caller}", *FRAMES) for caller in ("set_name", "log_id")
    ],
    "two backtraces": [crash("a", *FRAMES), crash("a", "0x42005000 copy_name at tools.c:4")],
    "two backtraces of one input": [crash("a", frame, sent="x... (70000 in all)") for frame in FRAMES],
    "two inputs, with no console": [crash(case, finding="The device restarted.") for case in "ab"],
}


@pytest.mark.parametrize("name", [*ONE_CAUSE, *TWO_CAUSES])
def test_findings_are_grouped_by_cause(name):
    causes = run_of(*(ONE_CAUSE | TWO_CAUSES)[name]).causes
    assert [cause.status for cause in causes] == ["failed"] * (1 if name in ONE_CAUSE else 2)


def test_causes_are_ranked_by_harm():
    broken = ["tasks.ttl", "tools.call", "tools.list", "http.origin-checked", "perf.no-leak", "http.churn"]
    broken += ["compat.first-page", "lifecycle.initialize"]
    results = run_of(*(check(name, "a", "It is wrong.") for name in broken), crash("a"))
    assert tuple(cause.harm for cause in results.causes) == HARMS


@pytest.mark.parametrize(
    ("requirement", "finding", "label"),
    [
        ("compat.array-items", 'The tool "fan" has an array with no items.', "loses every tool"),
        ("compat.first-page", 'The tool "fan" is not on the first page.', "loses some tools"),
        ("http.usual-accept", "It got HTTP 406.", "cannot connect"),
    ],
)
def test_a_cause_is_labelled_as_in_the_table_of_clients(requirement, finding, label):
    add_compatibility(results := run_of(check(requirement, "a", finding)))
    lines = [line for line, _ in summary(results, Path())]
    assert lines[1].startswith(f" 1. [{label}]")
    assert lines[
        lines.index("Clients, by rules from public reports (none of them ran here):") + 1
    ].startswith(f"  {label}:")


def test_a_cause_shows_its_own_smallest_exchange():
    exchanges = [("sent", "long one"), ("received", "1"), ("sent", "short"), ("received", "2"), ("sent", "x")]
    findings = ["a accepted n as null.", "b accepted n as null.", "c accepted n left out."]
    wrong_type, missing = run_of(check("tools.validate-input", "a", *findings, traffic=exchanges)).causes
    assert (wrong_type.findings[0], wrong_type.exchange) == (findings[1], exchanges[2:4])
    assert missing.exchange == exchanges[4:]


def test_the_sdks_defects_are_told_from_the_users():
    results = run_of(
        check(
            "tools.validate-input",
            "a",
            "fan accepted rpm as a string.",
            "fan accepted rpm above its maximum.",
        ),
        sdk="mcp-c-sdk",
    )
    assert [(cause.id, cause.sdk, cause.status) for cause in results.causes] == [
        ("tools.validate-input/out-of-range", None, "failed"),
        ("tools.validate-input/wrong-type", "mcp-c-sdk", "failed"),
    ]


@pytest.mark.parametrize(
    ("options", "output", "sdk"),
    [
        ({"MCP_TOOLCALL_STACK_SIZE"}, "", "mcp-c-sdk"),
        ((), "E (5794) esp_mcp_engine: no", "mcp-c-sdk"),
        ((), '{"error":{"data":{"method":"a/b","expected":"c","field":"d"}}}', "mcp-c-sdk"),
        ({"ESP_MCP_ENABLE"}, "", "esp_service"),
        ((), "I (12) SERVICE_MGR: up", "esp_service"),
        ({"LWIP_MAX_SOCKETS"}, 'I (12) MCP_SERVER: up\n{"error":{"data":{"method":"ping"}}}', None),
    ],
)
def test_an_sdk_is_recognised(options, output, sdk):
    assert recognise_sdk(options, output) == sdk


def test_every_report_has_the_same_verdict_and_counts(tmp_path):
    rules = [rule("jsonrpc.error-object", case, "No code.") for case in "ab"]
    warning = check("tools.name-length", "w", "Too long.", status="warning")
    results = run_of(*ONE_CAUSE["several tools"], *rules, warning, check("tools.list", "p"))
    write_reports(results, tmp_path)
    terminal = "\n".join(line for line, _ in summary(results, tmp_path))
    for text in (terminal, *((tmp_path / name).read_text("utf-8") for name in ("report.html", "summary.md"))):
        assert "2 causes." in text
        assert "Checks: 3 failed, 2 passed (1 with a warning)." in text
    assert [results.model_dump()["counts"][status] for status in ("failed", "passed", "warning")] == [3, 1, 1]


def test_a_run_with_checks_lost_never_reads_as_passed(tmp_path):
    results = run_of(
        check("tools.list", "a"), check("tools.call", "b", status="not-run", reason="it was lost")
    )
    write_reports(results, tmp_path)
    assert next(summary(results, tmp_path))[0] == "Incomplete: 1 of 2 checks did not run, as it was lost."
    assert not any("Passed" in file.read_text("utf-8") for file in tmp_path.iterdir())


@pytest.mark.parametrize("count", [1, 20, 60, 300])
def test_the_summary_fits_a_screen_and_verbose_has_it_all(count):
    outcomes = [crash("a", *[f"0x4200{n:04x} f{n}_{depth}" for depth in range(30)]) for n in range(count)]
    brief, verbose = (
        [line for line, _ in summary(run_of(*outcomes), Path(), verbose=each)] for each in (False, True)
    )
    assert len(brief) <= (25 if count == 1 else 78)
    titles = [sum("[crash]" in line for line in lines) for lines in (brief, verbose)]
    assert (titles[0] >= min(count, 50), titles[1]) == (True, count)


def test_a_crash_on_a_subscription_with_no_uri_is_not_laid_to_all_subscriptions():
    sent = '{"jsonrpc":"2.0","id":1,"method":"resources/subscribe","params":{"uri":7}}'
    [cause] = run_of(crash("a", finding=RESTARTED, sent=sent, capabilities=["resources"])).causes
    assert cause.title == "The device crashes on resources/subscribe with no string for uri"


def test_the_advice_names_real_requirements():
    for name, advice in all_advice().items():
        assert name.partition("/")[0] in catalogue()
        assert (advice.harm or harm_of(name)) in HARMS
        for pattern in advice.patterns:
            assert all(matching(catalogue(), glob) for glob in pattern.requirements), name
            assert set(re.compile(pattern.finding).groupindex) <= {"kind", "subject", "symptom"}


def test_a_hint_holds_in_any_language():
    library = re.compile(
        r"cJSON|Arduino|Python|ESP-IDF|mcp-c-sdk|\b(esp|httpd)_|printf|\bstr\w*(cmp|cpy|str)"
    )
    assert [name for name, advice in all_advice().items() if library.search(advice.hint)] == []
    [cause] = run_of(check("http.stalled-client", "a", "Another waited.")).causes
    assert re.fullmatch(r"Close a connection .*esp_http_server.*Arduino.*MicroPython\.", cause.hint)


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_each_defect_of_a_real_sdk_has_a_hint(path):
    entries = [known for known in load_profile(str(path)).known_failures if known.cause]
    assert [known.cause for known in entries if advice_for(known.cause) is None] == []


def test_an_api_break_is_named_in_its_title_and_comes_before_the_letter_of_the_spec():
    results = run_of(
        check("jsonrpc.method-not-found", "a", "It got error -1."),
        check("api.compatible", "b", "The tool fan is gone.", sent='{"method":"prompts/list"}'),
    )
    lines = [line for line, _ in summary(results, Path())]
    assert lines[1] == " 1. [wrong result] API break: The tool fan is gone (api.compatible)"
    assert not [line for line in lines[2:] if "fan" in line or "prompts/list" in line]


def test_a_run_with_no_recorded_api_says_how_to_record_it():
    def last_step(**data):
        results = run_of(check("api.compatible", "a", data={"api": {}, **data}))
        return [line for line, _ in summary(results, Path("out"))][-2]

    assert last_step().endswith("mcp-hil accept out device.toml")
    assert "accept" not in last_step(api_changes=[])


def test_a_crash_without_symbols_is_named_by_its_tool():
    sent = '{"method":"tools/call","params":{"name":"fan"}}'
    [cause] = run_of(crash("a", "0x400d1234", "0x400d2345", sent=sent)).causes
    assert cause.title == "The device crashes on fan"


def test_a_request_whose_effect_shows_later_is_shown_with_that():
    traffic = {
        tool: [("earlier", f"set {tool}"), ("sent", "get"), ("received", f"bad {tool}")] for tool in "ab"
    }
    findings = [f"After {tool} took text, a later reply is not UTF-8." for tool in traffic]
    [cause] = run_of(check("jsonrpc.utf8", "a", *findings, traffic=traffic["a"] + traffic["b"])).causes
    assert cause.exchange == traffic["a"]


def test_a_broken_rule_shows_its_own_exchange_and_not_what_led_to_it():
    traffic = [("sent", "server/discover"), ("received", "HTTP 400"), ("sent", "initialize")]
    [cause] = run_of(rule("http.reply-content-type", "text/html", "It came as that.", traffic=traffic)).causes
    assert cause.exchange == traffic[2:]


def test_a_blank_console_line_does_not_take_the_label():
    lines = [line.split() for line, _ in summary(run_of(crash("a", console=["", "abort"])), Path())]
    assert ["console", "abort"] in lines


@pytest.mark.parametrize("requirement", ["perf.no-regression", "perf.budget"])
def test_a_slow_device_is_not_said_to_answer_wrongly(requirement):
    [cause] = run_of(check(requirement, "latency", "latency went up.")).causes
    assert ("memory to spare" in cause.effect, cause.findings) == (True, ["latency went up."])

"""What is accepted from a run of the fuzzer alone is not new once checks meet it too."""

import pytest

from hil.config.profile import load_profile
from tests.verdict.made_up import accept, check, crash, fuzzed, rule, run_of

FUZZING, A_CHECK = check("fuzz.no-crash", "generated_inputs"), check("ping.empty-result", "ping")
RESTARTED = "The device restarted."


def call(tool):
    return f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{tool}"}}}}'


def wrong_type(tool):
    return check("tools.validate-input", "bad[type]", f"{tool} accepted n as a string.")


def wrong_id(subject):
    return rule("jsonrpc.response-id", "number id in a result", "A request's id came back changed.", subject)


FUZZED_TYPE = fuzzed("fuzz.invalid-refused", "a tool accepts a wrong type", "fan accepted a wrong type in n.")
FUZZED_ID = fuzzed("fuzz.well-formed-reply", "a large number in id", "It changed. (jsonrpc.response-id)")
FUZZED_CRASH = fuzzed("fuzz.no-crash", "fan with zero in n", RESTARTED, traffic=[("input", call("fan"))])


def statuses(profile, *outcomes):
    return {cause.status for cause in run_of(FUZZING, A_CHECK, *outcomes, profile=profile).causes}


@pytest.mark.parametrize(
    ("found", "same", "other"),
    [
        (FUZZED_TYPE, wrong_type("fan"), wrong_type("led")),
        (FUZZED_ID, wrong_id("ping"), wrong_type("fan")),
        (FUZZED_CRASH, *(crash("a", finding=RESTARTED, sent=call(tool)) for tool in ("fan", "led"))),
    ],
    ids=["a tool", "a rule", "a crash"],
)
def test_it_covers_the_checks_of_that_cause_alone(tmp_path, found, same, other):
    accept(profile := tmp_path / "device.toml", FUZZING, found)
    assert statuses(profile, found, same) == {"known"}
    assert statuses(profile, found, other) == {"known", "failed"}


def test_a_full_run_narrows_it_and_keeps_its_reason(tmp_path):
    accept(profile := tmp_path / "device.toml", FUZZING, FUZZED_ID)
    [wide] = load_profile(str(profile)).known_failures
    profile.write_text(profile.read_text().replace(wide.reason, "Ticket 7"))
    accept(profile, FUZZING, FUZZED_ID, wrong_id("ping"), A_CHECK, profile=profile)
    assert [known.reason for known in load_profile(str(profile)).known_failures] == ["Ticket 7"]
    assert statuses(profile, FUZZED_ID, wrong_id("ping")) == {"known"}
    assert "failed" in statuses(profile, FUZZED_ID, wrong_id("tools/list"))


def test_what_checks_passed_beside_the_fuzzer_is_new_once_they_fail(tmp_path):
    accept(profile := tmp_path / "device.toml", FUZZING, A_CHECK, FUZZED_ID)
    assert "failed" in statuses(profile, FUZZED_ID, wrong_id("ping"))

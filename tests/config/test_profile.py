import pytest

from hil.config.profile import SHIPPED, KnownFailure, load_profile
from hil.errors import ConfigError
from hil.report.results import Outcome
from hil.verdict.known_failures import apply_known

PROFILE = """\
format = 1
allow_tools = "led.*"

[endpoints]
Streamable_HTTP = "8080/mcp"

[[known_failures]]
requirement = "ping.empty-result"
case = "a"
reason = "Café"
revisions = [2025-11-25]
"""


def load(tmp_path, content):
    path = tmp_path / "device.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_profile(str(path))


def test_a_profile_as_windows_saves_it(tmp_path):
    profile = load(tmp_path, "\ufeff" + PROFILE.replace("\n", "\r\n"))
    assert (profile.allow_tools, profile.endpoints) == (("led.*",), {"streamable-http": ":8080/mcp"})
    assert (profile.known_failures[0].reason, profile.known_failures[0].revisions) == (
        "Café",
        ("2025-11-25",),
    )


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.toml")), ids=lambda path: path.stem)
def test_shipped_profiles_load_by_name(path):
    assert load_profile(path.stem.upper()).description


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("allow_tool = []", "allow_tool: unknown key. Did you mean allow_tools"),
        ("[limits]\nallow_tools = []", "belongs in another table"),
        ("[limits]\nsockets = 0", "limits.sockets: .*greater than 0"),
        ("format = 3", "later release"),
        ("allow_tools = [", "not valid TOML"),
        (PROFILE.encode("utf-16"), "Save it as UTF-8"),
        (PROFILE.replace("ping.empty", "ping.emty"), r"known_failures\[1\].requirement: .*ping.empty-result"),
        (PROFILE.replace('reason = "Café"', ""), r"known_failures\[1\].reason: this key is required"),
    ],
)
def test_a_bad_profile_names_file_key_and_fix(tmp_path, content, message):
    with pytest.raises(ConfigError, match=f"device.toml: .*{message}"):
        load(tmp_path, content)


@pytest.mark.parametrize(
    ("entry", "seen", "status"),
    [
        ({}, {}, "known"),
        ({"symptoms": ["at 0x4000"]}, {}, "known"),
        ({"symptoms": ["something else"]}, {}, "failed"),
        ({"symptoms": ["bad at"]}, {"findings": ["bad at 0x1", "and a new one"]}, "failed"),
        ({"revisions": ["2024-11-05"]}, {}, "failed"),
        ({}, {"broke": "robustness.no-crash"}, "failed"),
        ({"symptoms": ["bad at"]}, {"broke": "robustness.no-crash"}, "known"),
        ({}, {"status": "passed"}, "passed"),
        ({}, {"status": "skipped"}, "skipped"),
    ],
)
def test_known_failures_excuse_only_what_they_list(entry, seen, status):
    key = {"requirement": "ping.empty-result", "case": "a"}
    failure = {"status": "failed", "broke": key["requirement"], "findings": ["bad at 0x42ab"]}
    outcome = Outcome(**key, revision="2025-11-25", **failure | seen)
    apply_known(outcome, [KnownFailure(**key, reason="why", **entry)])
    assert outcome.status == status

"""What `accept` does to the file of a profile."""

import pytest

from hil.config.profile import load_profile
from tests.verdict.made_up import accept, check, crash, statuses, wrong_id, wrong_type


@pytest.fixture
def profile(tmp_path):
    return tmp_path / "device.toml"


FORMAT_1 = """format = 1
# Mine.
allow_tools = ['a']  # safe

[[known_failures]]
requirement = "tools.list"
case = "fixed"
reason = "Old."

# Ticket 7.
[[known_failures]]
requirement = "jsonrpc.response-id"
case = "number id in a result"
reason = "Mine too."  # see above

[[known_failures]]
requirement = "robustness.odd-input"
case = "a"
reason = "It crashes."
symptoms = ["LoadProhibited"]

# Measured.
[limits]
sockets = 3
"""


def test_accept_narrows_the_entries_of_format_1(profile):
    profile.write_text(FORMAT_1)
    seen, later = (
        [wrong_id("ping"), crash("a", "0x42001000")],
        [wrong_id("tools/list"), crash("a", "0x42002000")],
    )
    assert statuses(profile, *later) == ["known", "known"]
    assert accept(profile, *seen).added == 0
    assert (statuses(profile, *seen), statuses(profile, *later)) == (["known"] * 2, ["failed"] * 2)


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_accept_keeps_the_rest_of_the_file(profile, tmp_path, start, newline):
    target = tmp_path / "shared.toml"
    target.write_bytes((start + FORMAT_1).replace("\n", newline).encode())
    target.chmod(0o640)
    profile.symlink_to(target)
    accept(profile, check("tools.list", "fixed"), wrong_type("fan"))
    old_entry = FORMAT_1[FORMAT_1.index("[[") : FORMAT_1.index("# Ticket")]
    kept = start + FORMAT_1.replace(old_entry, "").replace("format = 1", "format = 2")
    written = target.read_bytes().decode()
    assert written.startswith(kept.replace("\n", newline))
    assert written.count("\n") == written.count(newline)
    assert (profile.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)
    assert statuses(profile, wrong_type("fan")) == ["known"]


@pytest.mark.parametrize(
    "text",
    [
        "known_failures = []\n",
        "known_failures = [{ requirement = 'tools.list', case = 'fixed', reason = 'r' }]\n",
        "[[known_failures]] # a\n  requirement = 'tools.list'\n  case = 'fixed'\n  reason = '''\nr\n'''",
        "[[known_failures]]\ncase='fixed'\nrequirement='tools.list'\nreason='r'\n[limits]\nsockets=1\n"
        "[[known_failures]]\ncase='fixed'\nrequirement='tools.list'\nreason='s'\n",
    ],
)
def test_accept_edits_toml_in_any_style(profile, text):
    profile.write_text(text)
    odd = check("tools.call", "a", "x\"\\ [y]? got # é '''.")
    accept(profile, check("tools.list", "fixed"), odd)
    assert [known.cause for known in load_profile(str(profile)).known_failures] == ["tools.call"]
    assert statuses(profile, odd) == ["known"]

"""The file of a saved case."""

import pytest

from hil.errors import ConfigError
from hil.fuzz.steps import STRANGER, Step
from hil.fuzz_runner.corpus import load_corpus, save_case

CASE = (
    Step("send", b'\xff\0"\\', STRANGER, (("Origin", "\xe9"), ("Host", None))),
    Step("post", '"é😀\\n"'.encode(), repeat=3),
    Step("drop", client=1),
)


@pytest.fixture
def saved(tmp_path):
    return save_case(tmp_path, "fuzz.no-crash", "../a cause", "uart", "2025-11-25", CASE)


def test_any_case_comes_back_the_same(saved, tmp_path):
    assert {path: each.case for path, each in load_corpus(tmp_path).items()} == {saved: CASE}


def test_a_file_saved_on_windows_reads_the_same(saved):
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n"))
    assert load_corpus(saved)[saved].case == CASE


@pytest.mark.parametrize(
    ("old", "new", "named"), [("format = 1", "format = 2", "format"), ('"drop"', '"dorp"', "action")]
)
def test_a_bad_file_gets_a_message_that_names_the_key(saved, old, new, named):
    saved.write_text(saved.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(ConfigError, match=named):
        load_corpus(saved)

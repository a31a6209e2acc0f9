import pytest

from hil.wire import jsonrpc


@pytest.mark.parametrize(
    "payload", [b'{"a":1}\0', b'\xef\xbb\xbf{"a":1}', b'{"a":1,"b":"\n"}', b'{"a":1,"b":NaN}']
)
def test_invalid_json_is_reported_and_still_read(payload):
    decoded = jsonrpc.decode(payload)
    assert decoded.json_problem
    assert decoded.value["a"] == 1


def test_invalid_utf8_is_reported_and_still_read():
    decoded = jsonrpc.decode(b'{"a":"\xff"}')
    assert (decoded.utf8_problem, decoded.json_problem) == ("bytes ff are not UTF-8", None)
    assert decoded.value == {"a": "\ufffd"}


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting_is_refused(depth):
    decoded = jsonrpc.decode(b"[" * depth + b"]" * depth)
    assert decoded.value is None
    assert "deeper" in decoded.json_problem


def test_a_wide_message_is_not_taken_for_a_deep_one():
    assert jsonrpc.decode(jsonrpc.encode([{}] * 500)) == jsonrpc.Decoded([{}] * 500)


def test_a_lone_surrogate_survives_encoding():
    assert jsonrpc.decode(jsonrpc.encode("\ud800é")) == jsonrpc.Decoded("\ud800é")


@pytest.mark.parametrize(("one", "other", "same"), [(1, 1.0, True), (1, True, False), (1, "1", False)])
def test_id_comparison(one, other, same):
    assert jsonrpc.same_id(one, other) is same


def test_a_message_that_ends_inside_a_character_is_only_cut_short():
    decoded = jsonrpc.decode('{"a":"é'.encode()[:-1])
    assert (decoded.utf8_problem, decoded.json_problem[:15]) == (None, "it is cut short")

"""Everything legal that a reply can look like."""

import contextlib

import pytest

from hil.errors import CheckPrevented, SkipCheck
from hil.mock_server import encodings
from hil.mock_server.client_run import ClientRun
from hil.mock_server.script import Form
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller, stream_run

pytestmark = CLIENT_CHECKS


def _require_replies_to_posts(client: Caller) -> None:
    if client.habits.script.http_sse:
        raise SkipCheck("over HTTP+SSE, no reply comes as JSON")


def _all_streamed(client: Caller) -> ClientRun:
    return client.run(form=encodings.plain_stream)


def _streamed(client: Caller, form: Form) -> ClientRun:
    """The handshake too where possible, as every client shows whether it understood that."""
    client.require_streams()
    with contextlib.suppress(SkipCheck):
        if not client.lacks(client.once(_all_streamed)):
            return client.run(form=form)
    return client.streamed(form)


@requirement("client.json-replies")
def test_json_reply_is_read(client: Caller) -> None:
    _require_replies_to_posts(client)
    client.expect_usual_steps(client.run(form=encodings.plain_json), "With JSON replies")


@requirement("client.json-replies")
@pytest.mark.parametrize("form", encodings.JSON_ENCODINGS)
def test_json_reply_in_another_form(client: Caller, form: str) -> None:
    _require_replies_to_posts(client)
    if client.habits.script.form is not None:
        raise CheckPrevented(blocked_by="client.json-replies")
    client.expect_usual_steps(client.run(form=encodings.JSON_ENCODINGS[form]), f"With JSON replies ({form})")


@requirement("client.stream-replies")
def test_stream_reply_is_read(client: Caller) -> None:
    client.expect_usual_steps(client.once(stream_run), "With replies in event streams")


@requirement("client.stream-replies")
def test_streamed_handshake_is_read(client: Caller) -> None:
    client.require_streams()
    client.expect_usual_steps(client.once(_all_streamed), "With the reply to initialize in an event stream")


@requirement("client.stream-replies")
@pytest.mark.parametrize("form", encodings.STREAM_ENCODINGS)
def test_stream_reply_in_another_form(client: Caller, form: str) -> None:
    client.expect_usual_steps(
        _streamed(client, encodings.STREAM_ENCODINGS[form]), f"With event streams ({form})"
    )


@requirement("client.priming-event")
def test_priming_event_is_passed_over(client: Caller) -> None:
    client.expect_usual_steps(_streamed(client, encodings.primed_stream), "With priming events")


@requirement("client.receives-batches")
def test_reply_in_a_batch_is_read(client: Caller) -> None:
    client.require_streams()
    client.expect_usual_steps(client.streamed(encodings.batched_stream), "With each reply in a batch")


@requirement("client.large-results")
def test_large_results_are_read(client: Caller) -> None:
    client.require_requests()
    client.expect_usual_steps(client.run(padding=16 * 1024, tool_pages=(1, 1)), "With results of 16 KiB")

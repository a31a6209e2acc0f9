"""Everything legal that a reply can look like."""

import contextlib

import pytest

from hil.errors import Unavailable
from hil.mock_server import encodings
from hil.mock_server.client_run import Visit
from hil.mock_server.script import Form
from hil.plugin import requirement
from suites.protocol.client.support.caller import CLIENT_CHECKS, Caller, stream_visit

pytestmark = CLIENT_CHECKS


def _require_replies_to_posts(client: Caller) -> None:
    if client.habits.script.http_sse:
        raise Unavailable("over HTTP+SSE, no reply comes as JSON")


def _all_streamed(client: Caller) -> Visit:
    return client.visit(form=encodings.plain_stream)


def _streamed(client: Caller, form: Form) -> Visit:
    """The handshake too where possible, as every client shows whether it understood that."""
    client.require_streams()
    with contextlib.suppress(Unavailable):
        if not client.lacks(client.once(_all_streamed)):
            return client.visit(form=form)
    return client.streamed(form)


@requirement("client.json-replies")
def test_json_reply_is_read(client: Caller) -> None:
    _require_replies_to_posts(client)
    client.expect_usual_steps(client.visit(form=encodings.plain_json), "With JSON replies")


@requirement("client.json-replies")
@pytest.mark.parametrize("form", encodings.JSON_FORMS)
def test_json_reply_in_another_form(client: Caller, form: str) -> None:
    _require_replies_to_posts(client)
    if client.habits.script.form is not None:
        raise Unavailable("blocked by client.json-replies, which is reported once")
    client.expect_usual_steps(client.visit(form=encodings.JSON_FORMS[form]), f"With JSON replies ({form})")


@requirement("client.stream-replies")
def test_stream_reply_is_read(client: Caller) -> None:
    client.expect_usual_steps(client.once(stream_visit), "With replies in event streams")


@requirement("client.stream-replies")
def test_streamed_handshake_is_read(client: Caller) -> None:
    client.require_streams()
    client.expect_usual_steps(client.once(_all_streamed), "With the reply to initialize in an event stream")


@requirement("client.stream-replies")
@pytest.mark.parametrize("form", encodings.STREAM_FORMS)
def test_stream_reply_in_another_form(client: Caller, form: str) -> None:
    client.expect_usual_steps(_streamed(client, encodings.STREAM_FORMS[form]), f"With event streams ({form})")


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
    client.expect_usual_steps(client.visit(padding=16 * 1024, tool_pages=(1, 1)), "With results of 16 KiB")

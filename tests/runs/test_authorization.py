"""The authorization checks on open, protected and indiscreet servers."""

import json
import secrets
import select
import socket

import pytest

from hil.config.profile import load_profile
from hil.errors import ConfigError
from tests.support import peers, protected_server
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

SUITE = "suites/transports/auth"
TOKEN = secrets.token_urlsafe(240) + "+/=="  # longer than what a finding quotes of a body
HEADER = f"--mcp-header=Authorization: Bearer {TOKEN}"


def requirements(run, status):
    return {
        outcome.requirement for outcome in run.outcomes(status) if outcome.requirement.startswith("auth.")
    }


def profile_naming(tmp_path, **variables):
    path = tmp_path / "device.toml"
    path.write_text("\n".join(["[tokens]", *(f"{kind} = '{name}'" for kind, name in variables.items())]))
    return path


def assert_no_trace(run, *tokens):
    written = "".join([run.output, *(path.read_text("utf-8") for path in run.folder.glob("*.*"))])
    pieces = {token[start : start + 24] for token in tokens for start in range(len(token) - 23)}
    assert pieces
    assert not [piece for piece in pieces if piece in written]


def guarded(refuse, public=lambda message: False):
    def answer(message, headers):
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        valid = (scheme.lower(), token) == ("bearer", TOKEN)
        return minimal_mcp(message) if valid or public(message) else refuse(token)

    return scripted(answer)


def challenging(challenge):
    return lambda token: http({}, 401, **{"WWW-Authenticate": challenge})


@pytest.fixture(scope="module")
def official():
    port = peers.free_port()
    with peers.serving(protected_server.command(port), port, "/mcp") as url:
        yield url


@pytest.mark.slow
def test_no_false_alarm_on_the_official_package(official, tmp_path):
    changes = {
        "expired": {"exp": 1},
        "other_issuer": {"iss": "https://other.invalid"},
        "other_audience": {"aud": "https://other.invalid/mcp"},
        "under_scoped": {"scope": "paths", "sub": "visitor"},
    }
    env = {kind.upper(): protected_server.mint(official, **change) for kind, change in changes.items()}
    profile = profile_naming(tmp_path, **{kind: kind.upper() for kind in changes})
    token = protected_server.mint(official)
    options = [f"--mcp-url={official}", f"--mcp-header=Authorization: Bearer {token}"]
    options += [f"--mcp-profile={profile}", "--mcp-revision=2025-06-18,2025-11-25", "--mcp-strict"]
    run = run_pytest(tmp_path, SUITE, *options, env=env)
    assert (run.code, run.broken()) == (0, set()), run.output
    assert requirements(run, "passed") >= {
        *("auth.invalid-token", "auth.expired-token", "auth.audience", "auth.insufficient-scope"),
        *("auth.every-request", "auth.checked-first", "auth.metadata", "auth.scope-challenge"),
    }
    assert_no_trace(run, token, *env.values())


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], [HEADER]], ids=["no-token", "needless-token"])
def test_an_open_server_is_skipped_with_advice(options, tmp_path):
    with scripted(lambda message, headers: minimal_mcp(message)) as url:
        run = run_pytest(tmp_path, SUITE, f"--mcp-url={url}", *options)
    assert (run.code, run.broken(), requirements(run, "passed")) == (0, set(), set()), run.output
    reasons = {outcome.reason for outcome in run.outcomes("skipped") if not outcome.rule}
    no_option_helps = ("revision", "does not declare the capability")
    about_tokens = [reason for reason in reasons if not any(text in reason for text in no_option_helps)]
    assert about_tokens
    assert all("add --mcp-" in reason for reason in about_tokens), reasons


@pytest.mark.slow
def test_a_server_that_refuses_only_wrong_tokens_is_not_taken_for_open(tmp_path):
    def answer(message, headers):
        return minimal_mcp(message) if TOKEN in headers.get("Authorization", TOKEN) else http({}, 401)

    with scripted(answer) as url:
        run = run_pytest(tmp_path, SUITE, f"--mcp-url={url}", HEADER)
    assert (run.code, run.broken()) == (1, {"auth.missing-token"}), run.output


@pytest.mark.slow
def test_a_key_in_another_header_only_warns(tmp_path):
    def answer(message, headers):
        return minimal_mcp(message) if headers.get("X-Api-Key") == TOKEN else http({}, 401)

    with scripted(answer) as url:
        run = run_pytest(tmp_path, SUITE, f"--mcp-url={url}", f"--mcp-header=X-Api-Key: {TOKEN}")
    assert (run.code, run.broken()) == (0, {"auth.oauth"}), run.output


@pytest.mark.slow
def test_a_public_handshake_only_warns(tmp_path):
    def public(message):
        return isinstance(message, dict) and message["method"] != "tools/call"

    with guarded(challenging('Basic realm="a, Bearer b"'), public) as url:
        run = run_pytest(tmp_path, SUITE, f"--mcp-url={url}", HEADER)
    assert (run.code, run.broken()) == (0, {"auth.handshake", "auth.oauth"}), run.output
    assert requirements(run, "passed") >= {"auth.missing-token", "auth.invalid-token", "auth.valid-token"}


@pytest.mark.slow
@pytest.mark.parametrize("hidden", [b"", b'"result":{}'], ids=["empty", "with-data"])
def test_a_second_response_is_found(hidden, tmp_path):
    with guarded(lambda token: [http({}, 401), http(b"{%s}" % hidden)]) as url:
        run = run_pytest(tmp_path, SUITE, "-k", "nothing_follows", f"--mcp-url={url}", HEADER)
    [outcome] = run.outcomes("failed")
    assert ("its result follows" if hidden else "A second response") in outcome.findings[0]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["challenge", "redirect"])
def test_an_address_that_the_device_names_is_not_contacted(way, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        elsewhere = f"http://127.0.0.1:{bystander.getsockname()[1]}/metadata"

        def answer(message, headers):
            if TOKEN in headers.get("Authorization", ""):
                return minimal_mcp(message)
            if way == "redirect" and message is None:
                return http({}, 302, Location=elsewhere)
            return challenging(f'Bearer resource_metadata="{elsewhere}"')(None)

        with scripted(answer) as url:
            run = run_pytest(tmp_path, f"{SUITE}/test_metadata.py", f"--mcp-url={url}", HEADER)
        assert not select.select([bystander], [], [], 0)[0]
    [reason] = [each.reason for each in run.outcomes("skipped") if each.requirement == "auth.metadata"]
    assert "not fetched" in reason


def echo(token):
    challenge = f'Bearer error_description="{token}"'
    return http({"bad token": token}, 403, **{"WWW-Authenticate": challenge})


@pytest.mark.slow
def test_echoed_tokens_are_masked(tmp_path):
    expired = secrets.token_urlsafe(240)
    options = [HEADER, f"--mcp-profile={profile_naming(tmp_path, expired='OLD')}", "-rA", "--showlocals"]
    with guarded(echo) as url:
        run = run_pytest(tmp_path, SUITE, f"--mcp-url={url}", *options, env={"OLD": f"Bearer {expired}\r\n"})
    assert "auth.invalid-token" in run.broken(), run.output
    assert json.dumps({"bad token": "***"}) in (run.folder / "transcript.log").read_text("utf-8")
    assert_no_trace(run, TOKEN, expired)


@pytest.mark.slow
def test_a_token_is_masked_where_a_finding_cuts_it_off(tmp_path):
    def answer(message, headers):
        return echo(TOKEN) if message and message["method"] == "ping" else minimal_mcp(message)

    with scripted(answer) as url:
        run = run_pytest(tmp_path, "suites/protocol/server/test_ping.py", f"--mcp-url={url}", HEADER)
    assert "bad token" in run.output
    assert_no_trace(run, TOKEN)


@pytest.mark.slow
def test_a_refused_token_is_masked(tmp_path):
    with scripted(lambda message, headers: echo(TOKEN)) as url:
        run = run_pytest(tmp_path, SUITE, f"--mcp-url={url}", HEADER)
    assert run.code == 10, run.output
    assert_no_trace(run, TOKEN)


@pytest.mark.slow
def test_the_jwt_variant_lets_us_in_after_a_reset(tmp_path):
    (tmp_path / "test_reset.py").write_text("def test(mcp, mcp_board):\n mcp_board.reset()\n mcp.fence()")
    run = run_pytest(tmp_path, "--mcp-firmware=mcp_server:jwt", cwd=tmp_path)
    assert run.code == 0, run.output
    assert (run.folder / "console.log").read_text("utf-8").count("@hil need unix_time") >= 2


@pytest.mark.parametrize("name", ["OLD", "$OLD", "${OLD}", "%OLD%"])
def test_a_variable_as_people_write_it(name, tmp_path, monkeypatch):
    monkeypatch.setenv("OLD", "bearer abc\n")
    monkeypatch.delenv("UNSET", raising=False)
    profile = load_profile(str(profile_naming(tmp_path, expired=name, under_scoped="UNSET")))
    assert profile.tokens.read() == {"expired": "abc"}


def test_a_token_in_place_of_a_variable_is_not_shown(tmp_path):
    with pytest.raises(ConfigError, match=r"tokens\.expired: give the name") as raised:
        load_profile(str(profile_naming(tmp_path, expired=TOKEN)))
    assert TOKEN[:8] not in str(raised.value)


def test_a_variable_cannot_add_a_header(tmp_path, monkeypatch):
    monkeypatch.setenv("OLD", "abc\r\nHost: other.invalid")
    with pytest.raises(ConfigError, match="one token"):
        load_profile(str(profile_naming(tmp_path, expired="OLD"))).tokens.read()

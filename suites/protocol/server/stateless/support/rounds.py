"""The first round of a call that needs input, to be retried well or badly."""

from dataclasses import dataclass

from hil.client.reply import Reply, Sent
from hil.client.stateless import StatelessConversation
from hil.device.context import Trial
from hil.errors import Unavailable
from hil.wire.jsonrpc import Json, dig
from hil.wire.stateless import input_requests
from suites.protocol.server.stateless.support.basics import stateless
from suites.protocol.server.support.offerings import some
from suites.protocol.server.support.slow_calls import questions
from suites.support.tool_survey import Effect, effects, full_client, untried

MAX_ASKERS = 4


@dataclass
class Round:
    mcp: StatelessConversation
    effect: Effect
    sent: Sent
    asking: Json
    responses: Json  # good ones

    @property
    def state(self) -> str | None:
        state = self.asking.get("requestState")
        return state if isinstance(state, str) else None

    def retry(
        self, responses: object, *, state: str | None = None, on: StatelessConversation | None = None
    ) -> Reply:
        mcp = on or self.mcp
        asking = self.asking if state is None else self.asking | {"requestState": state}
        return mcp.first_reply(mcp.retry(self.sent, asking, responses))

    def took_input(self, reply: Reply) -> bool:
        """Whether the call ended well, or went on to other questions."""
        if not reply.needs_input:
            return not reply.refused
        return any(each not in _gist(self.asking) for each in _gist(reply.result))


def askers(trial: Trial) -> list[Effect]:
    asking = [effect for effect in effects(trial) if questions(effect) and effect.reply]
    return some(asking, "no allowed tool asks the client for input: allow one that does")


def begin(mcp: StatelessConversation, effect: Effect) -> Round | None:
    sent = mcp.start("tools/call", {"name": effect.name, "arguments": effect.arguments})
    reply = mcp.first_reply(sent)
    responses = mcp.responses_for(reply.result) if reply.needs_input else None
    return Round(mcp, effect, sent, reply.result, responses) if responses else None


def first_rounds(trial: Trial) -> list[Round]:
    """Of the calls that succeed once they have their input."""
    mcp = stateless(full_client(trial))
    rounds = [begin(mcp, effect) for effect in askers(trial) if effect.succeeded][:MAX_ASKERS]
    if not (found := [each for each in rounds if each]):
        raise Unavailable("no allowed tool that asks for input goes on to succeed: allow one that does")
    return found


def any_with_state(trial: Trial) -> Round:
    """As `with_state`, without trying every tool."""
    mcp = stateless(full_client(trial))
    for call in untried(trial, mcp):
        if (first := begin(mcp, call)) and first.state:
            return first
    raise Unavailable("no allowed tool gives a requestState")


def with_state(trial: Trial) -> list[tuple[Round, str]]:
    found = [(each, each.state) for each in first_rounds(trial) if each.state]
    return some(found, "no allowed tool gives a requestState")


def altered(state: str) -> list[str]:
    """Within the alphabets of base64 and hex, and not at the very end, whose last bits may not count."""
    places = dict.fromkeys((len(state) // 4, len(state) // 2, max(len(state) - 6, 0)))
    return [f"{state[:at]}{'1' if state[at] == '0' else '0'}{state[at + 1 :]}" for at in places]


def _gist(asking: Json) -> list[object]:
    """What is asked, without the keys and URLs that may be new each time."""
    return [
        (each["method"], dig(each, "params", "message"), dig(each, "params", "messages"))
        for each in input_requests(asking)
    ]

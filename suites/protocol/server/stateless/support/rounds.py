"""The first round of a call that needs input, to be retried well or badly."""

from dataclasses import dataclass

from hil.client.reply import Reply, Sent
from hil.client.stateless import StatelessSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.wire.jsonrpc import Json, dig
from hil.wire.stateless import input_requests
from suites.protocol.server.stateless.support.basics import stateless
from suites.protocol.server.support.slow_calls import questions
from suites.support.checks import some
from suites.support.full_client import full_client
from suites.support.tool_effect import Effect
from suites.support.tool_survey import effects, untried

MAX_ASKERS = 4


@dataclass
class Round:
    """A call that has asked for input, and good answers to it."""

    mcp: StatelessSession
    effect: Effect
    sent: Sent
    asking: Json
    responses: Json  # good ones

    @property
    def state(self) -> str | None:
        state = self.asking.get("requestState")
        return state if isinstance(state, str) else None

    def retry(
        self, responses: object, *, state: str | None = None, on: StatelessSession | None = None
    ) -> Reply:
        mcp = on or self.mcp
        asking = self.asking if state is None else self.asking | {"requestState": state}
        return mcp.first_reply(mcp.retry(self.sent, asking, responses))

    def took_input(self, reply: Reply) -> bool:
        """Whether the call ended well, or went on to other questions."""
        if not reply.needs_input:
            return not reply.refused
        return any(each not in _gist(self.asking) for each in _gist(reply.result))


def askers(context: CheckContext) -> list[Effect]:
    asking = [effect for effect in effects(context) if questions(effect) and effect.reply]
    return some(asking, "no allowed tool asks the client for input: allow one that does")


def begin(mcp: StatelessSession, effect: Effect) -> Round | None:
    sent = mcp.start("tools/call", {"name": effect.name, "arguments": effect.arguments})
    reply = mcp.first_reply(sent)
    responses = mcp.responses_for(reply.result) if reply.needs_input else None
    return Round(mcp, effect, sent, reply.result, responses) if responses else None


def first_rounds(context: CheckContext) -> list[Round]:
    """Of the calls that succeed once they have their input."""
    mcp = stateless(full_client(context))
    rounds = [begin(mcp, effect) for effect in askers(context) if effect.succeeded][:MAX_ASKERS]
    if not (found := [each for each in rounds if each]):
        raise SkipCheck("no allowed tool that asks for input goes on to succeed: allow one that does")
    return found


def any_with_state(context: CheckContext) -> Round:
    """As `with_state`, without trying every tool."""
    mcp = stateless(full_client(context))
    for call in untried(context, mcp):
        if (first := begin(mcp, call)) and first.state:
            return first
    raise SkipCheck("no allowed tool gives a requestState")


def with_state(context: CheckContext) -> list[tuple[Round, str]]:
    found = [(each, each.state) for each in first_rounds(context) if each.state]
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

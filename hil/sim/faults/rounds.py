"""Mistakes in multi round-trip requests."""

from collections.abc import Callable

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError
from hil.sim.engine.revisions import JUL_2026
from hil.sim.engine.session import Call
from hil.sim.faults import fault

Response = Callable[[Call, str], Json | None]
Origin = Callable[[Call], Json]


@fault(
    "requests-as-before",
    breaks=["mrtr.no-requests", "cancellation.subscriptions-only"],
    seen_by=["tools.call"],
)
@seams.stateless_result("tools/call")
def requests_as_before(result: Json, call: Call) -> None:
    """Also sends each input request as a request of its own, and cancels it."""
    engine = seams.device().engine
    for key, request in result.get("inputRequests", {}).items():
        engine.send({"jsonrpc": "2.0", "id": key, **request}, call.session, call.channel)
        engine.notify(call, "notifications/cancelled", {"requestId": key})


@fault("list-asks-for-nothing", breaks=["mrtr.supported-methods", "mrtr.not-empty"], seen_by=["prompts.list"])
@seams.stateless_result("prompts/list")
def list_asks_for_nothing(result: Json, call: Call) -> None:
    """A list has the resultType of a request for input."""
    result["resultType"] = "input_required"


@fault("input-request-is-ping", breaks=["schema.result"], seen_by=["tools.call"], revision=JUL_2026)
@seams.stateless_result("tools/call")
def input_request_is_ping(result: Json, call: Call) -> None:
    """Puts a ping among the input requests."""
    if "inputRequests" in result:
        result["inputRequests"]["alive"] = {"method": "ping"}


@fault("input-responses-never-read", breaks=["mrtr.completes"])
@seams.wrap("engine.stateless.rounds.response")
def never_read(clean: Response, call: Call, key: str) -> None:
    """Finds no response, and so asks for ever."""


@fault("round-kept-on-its-connection", breaks=["mrtr.any-connection"], transport="websocket")
@seams.wrap("engine.stateless.rounds.origin")
def kept_on_connection(clean: Origin, call: Call) -> Json:
    """A requestState works only on the connection that got it."""
    return clean(call) | {"connection": id(call.channel)}


@fault("rounds-hold-slots", breaks=["mrtr.abandoned"])
def rounds_hold_slots(device: Device) -> None:
    """Keeps one of 16 slots for each round until its retry comes."""
    waiting: list[None] = []

    async def serve(clean: Handler, call: Call) -> Json:
        if "requestState" in call.params:
            del waiting[-1:]
        if "inputRequests" in (result := await clean(call)):
            if len(waiting) >= 16:
                raise RpcError(INTERNAL_ERROR, "No slot is free")
            waiting.append(None)
        return result

    seams.stateless_handler("tools/call")(serve)(device)


@fault("request-state-unsigned", breaks=["mrtr.state-verified"])
@seams.wrap("engine.stateless.rounds.is_genuine")
def state_unsigned(clean: Callable[[str, Call], bool], state: str, call: Call) -> bool:
    """Never looks at the signature of a requestState."""
    return True


@fault("request-state-for-anything", breaks=["mrtr.state-bound", "mrtr.state-principal"], variant="jwt")
@seams.wrap("engine.stateless.rounds.origin")
def state_for_anything(clean: Origin, call: Call) -> Json:
    """The signature of a requestState covers neither the request nor the user."""
    return {}


@fault("any-response-taken", breaks=["mrtr.validate-responses"])
@seams.wrap("engine.stateless.rounds.response")
def any_response_taken(clean: Response, call: Call, key: str) -> Json | None:
    """Takes a response that is no object for an empty one."""
    try:
        return clean(call, key)
    except RpcError:
        return {}


@fault("responses-must-match-exactly", breaks=["mrtr.extra-ignored", "mrtr.asks-again"])
@seams.wrap("engine.stateless.rounds.response")
def must_match_exactly(clean: Response, call: Call, key: str) -> Json | None:
    """A retry with more or fewer responses than one gets an error."""
    if len(call.params.get("inputResponses", [key])) != 1:
        raise RpcError(INVALID_PARAMS, "Expected one response")
    return clean(call, key)

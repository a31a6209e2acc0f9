"""Mistakes in subscriptions/listen."""

from collections.abc import Callable

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, Json, RpcError
from hil.sim.engine.listening import ACKNOWLEDGED, SUBSCRIPTION_ID
from hil.sim.engine.revisions import JUL_2026
from hil.sim.engine.session import Call, Session
from hil.sim.faults import fault

Granted = Callable[[Call, Json], Json]


@fault("listen-not-acknowledged", breaks=["subscriptions.acknowledged"])
@seams.outgoing
def not_acknowledged(message: Json) -> list[Json] | None:
    """A subscription starts with no acknowledgement."""
    return [] if message.get("method") == ACKNOWLEDGED else None


@fault("listen-grants-by-presence", breaks=["subscriptions.granted"], also=["subscriptions.filter"])
@seams.wrap("engine.listening.granted")
def grants_by_presence(clean: Granted, call: Call, wanted: Json) -> Json:
    """Takes false in the filter for true."""
    return clean(call, {name: True if value is False else value for name, value in wanted.items()})


@fault(
    "listen-drops-resources",
    breaks=["resources.subscribe"],
    also=["subscriptions.granted"],
    revision=JUL_2026,
)
@seams.wrap("engine.listening.granted")
def drops_resources(clean: Granted, call: Call, wanted: Json) -> Json:
    """Declares subscribe, but grants no resource."""
    return clean(call, wanted | {"resourceSubscriptions": []})


@fault("subscription-id-as-text", breaks=["subscriptions.tagged"], seen_by=["subscriptions.acknowledged"])
@seams.wrap("engine.listening.tag")
def id_as_text(clean: Callable[[Session], Json], session: Session) -> Json:
    """Keeps the id of a subscription as a string."""
    return {"_meta": {SUBSCRIPTION_ID: str(session.subscription_id)}}


@fault("listen-filter-ignored", breaks=["subscriptions.filter"])
@seams.wrap("engine.listening.wants")
def filter_ignored(clean: Callable[[Session, str], bool], session: Session, method: str) -> bool:
    """Tells every subscription of every change to a list."""
    return True


@fault("listen-gets-every-resource", breaks=["subscriptions.filter"])
@seams.wrap("firmware.resources.is_subscribed")
def every_resource(clean: Callable[[Session, str], bool], session: Session, uri: str) -> bool:
    """A subscription to one resource is told of all."""
    return bool(session.subscriptions)


@fault(
    "only-newest-subscription-told", breaks=["subscriptions.concurrent"], also=["resources.own-subscriptions"]
)
@seams.wrap("engine.listening.wants")
def only_newest(clean: Callable[[Session, str], bool], session: Session, method: str) -> bool:
    """Has room for one subscription, which the next takes over."""
    open_ones = [each for each in seams.device().engine.sessions if each.stateless]
    return clean(session, method) and (method == ACKNOWLEDGED or session is open_ones[-1])


@fault("subscription-never-ends", breaks=["subscriptions.cancelled"], transport="stdio")
@seams.wrap("engine.listening.end")
def never_ends(clean: Callable[[Session], None], session: Session) -> None:
    """Goes on with a subscription that was cancelled."""


@fault("subscription-slots-lost", breaks=["subscriptions.recover"])
def slots_lost(device: Device) -> None:
    """Has eight slots for subscriptions, and never frees one."""
    slots = [None] * 8

    async def listen(clean: Handler, call: Call) -> Json:
        if not slots:
            raise RpcError(INTERNAL_ERROR, "No slot is free")
        slots.pop()
        return await clean(call)

    seams.stateless_handler("subscriptions/listen")(listen)(device)


@fault("subscription-dropped", breaks=["subscriptions.graceful-end"])
@seams.wrap("engine.listening.tell")
def dropped(clean: Callable[..., None], session: Session, method: str, params: Json | None) -> None:
    """Ends the stream of a subscription straight after its acknowledgement."""
    clean(session, method, params)
    session.in_flight[session.subscription_id].cancel()

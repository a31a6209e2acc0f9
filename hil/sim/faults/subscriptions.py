"""Mistakes in subscriptions and in announcing change."""

from collections.abc import Callable

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.resources import Resource
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import Call, Session
from hil.sim.faults import fault


@fault("updates-never-sent", breaks=["resources.updated"])
@seams.wrap("firmware.resources.updated")
def updates_never_sent(clean: Callable[[str], None], uri: str) -> None:
    """Accepts subscriptions, but announces no change."""


@fault("unsubscribe-clears-all", breaks=["resources.updated"], revision=NOV_2025)
@seams.handler("resources/unsubscribe")
async def unsubscribe_clears_all(clean: Handler, call: Call) -> Json:
    """Unsubscribing from one resource ends all of the client's subscriptions."""
    call.session.subscriptions.clear()
    return await clean(call)


@fault("unsubscribe-ignored", breaks=["resources.updated-only-subscribed"], also=["resources.validate-uri"])
@seams.handler("resources/unsubscribe")
async def unsubscribe_ignored(clean: Handler, call: Call) -> Json:
    """Confirms resources/unsubscribe, and keeps the subscription."""
    return {}


@fault("subscriptions-shared", breaks=["resources.own-subscriptions"], also=["session.isolated"])
@seams.wrap("firmware.resources.is_subscribed")
def subscriptions_shared(clean: Callable[[Session, str], bool], session: Session, uri: str) -> bool:
    """Once any client has subscribed, all are told."""
    return any(clean(each, uri) for each in seams.device().engine.sessions)


@fault("resource-added-silently", breaks=["resources.list-changed"])
def added_silently(device: Device) -> None:
    """A tool adds a resource to the list, and no notification follows."""
    resources = device.firmware.resources
    snapshot = Resource("device://snapshot", "snapshot", "text/plain", lambda: {"text": "Taken."})

    def add(clean: Callable[[], None]) -> None:
        if snapshot not in resources.all:
            resources.all.append(snapshot)

    seams.wrap("firmware.resources.list_changed")(add)(device)

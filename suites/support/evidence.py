"""Evidence that several checks share."""

from collections.abc import Callable
from typing import TypeVar

from hil.device.context import Trial
from hil.errors import NoReply, Unavailable

T = TypeVar("T")


def once_only(trial: Trial, find: Callable[[Trial], T]) -> T:
    """Like `trial.once`, but if the device stops answering, only the first test to ask fails for it."""
    failed = trial.once(_failures)
    if find in failed:
        raise Unavailable("the device stopped answering in an earlier check that this one shares a step with")
    try:
        return trial.once(find)
    except NoReply:
        failed.add(find)
        raise


def _failures(_: Trial) -> set[object]:
    return set()

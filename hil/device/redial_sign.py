"""The sign of a restart that a device which dials out gives."""

from hil.transports.dialled.channel import DialledChannel


class Redial:
    """A new OTA check, or, from firmware that makes none, a new dial after a link that just broke off."""

    finding = "The device dropped its link without a goodbye and dialled anew, as after a reboot."

    def __init__(self, channel: DialledChannel) -> None:
        self._channel = channel
        self._known = channel.restarts

    def arm(self) -> None:
        """A restart between two tests still counts."""

    def restarted(self) -> bool | None:
        known, self._known = self._known, self._channel.restarts
        return self._known > known

    def disarm(self, *, restarted: bool = False) -> None:
        self._known = self._channel.restarts

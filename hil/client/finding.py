"""A finding that knows which exchange it was drawn from."""

import time


class Finding(str):
    """The text of a finding, with its sources.

    A source is anything with a `traffic`, such as a `Sent` or a `Reply`, or a JSON object from the device.
    Without one, the finding is about the latest exchange at the time that it is made.
    """

    sources: tuple[object, ...]
    found_at: float

    def __new__(cls, text: str, *sources: object) -> "Finding":
        finding = super().__new__(cls, text)
        finding.sources, finding.found_at = sources, time.monotonic()
        return finding

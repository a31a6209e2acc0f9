"""Whether task ids are random enough to stand in for a password."""

import math
import string

SAMPLED_IDS = 4
MIN_ID_BITS = 56  # leaves room for a digit of a 64-bit id that is the same each time by chance


def can_be_guessed(ids: list[str]) -> bool:
    """Goes by the most randomness that ids like these can hold."""
    varying = [set(column) for column in zip(*ids, strict=False) if len(set(column)) > 1]
    used = set().union(*varying)
    alphabet = 10 if used <= set(string.digits) else 16 if used <= set(string.hexdigits) else 64
    return len(varying) * math.log2(alphabet) < MIN_ID_BITS

"""Telling whether text from the device gives a secret away."""

import re

from hil.text import SECRETS

_SHORTEST = 8  # a shorter header value turns up in text by chance
# A label followed by a value with letters and digits, so that "password: hidden" is no finding.
_LABELLED = re.compile(
    r"""(?:(?:password|passwd|passphrase|psk|api[_-]?key|secret|(?:access|auth)[_-]?token)[\\"']*\s*[=:]
    |\bbearer\s)[\s\\"']*(?=[\w.+/-]*\d)(?=[\w.+/-]*[a-z])[\w.+/-]{8}|-----BEGIN[A-Z ]*PRIVATE\ KEY""",
    re.IGNORECASE | re.VERBOSE,
)
# The label ends in the secret's name, so that "password hint" and "GPIO pin" are none.
_SECRET_LABEL = re.compile(
    r"(password|passwd|passphrase|psk|apikey|(access|auth|bearer|api|refresh)token|(client|api)secret"
    r"|(private|secret)key|cardnumber|creditcard|cvv|cvc)$"
)


def names_a_secret(label: str) -> bool:
    return _SECRET_LABEL.search(re.sub("[^a-z]", "", label.lower())) is not None


def holds_secret(text: str) -> bool:
    """One that we sent ourselves, or one that the text labels as such."""
    known = [secret for secret in SECRETS if len(secret) >= _SHORTEST]
    return any(secret in text for secret in known) or _LABELLED.search(text) is not None

"""Commands, as users type them in an option."""

import os
import re
import shlex

_SHELL_OPERATORS = ("|", "||", "&&", "&", ">", "2>&1")
# --token X, --wifi-password=X, API_KEY=X, ?password=X, Bearer X, and user:X in a URL or after curl's -u.
_SECRET = re.compile(
    r"(?:pass(?:word|wd)?|token|secret|api[-_]?key|auth[-_]key)(?:=|:\s*|\0)([^\0&]+)"
    r"|Bearer ([^\s\0]+)|://[^\0/:@]*:([^\0/@]+)@|\0(?:-u|--user)\0[^\0:]*:([^\0]+)",
    re.I,
)


def parse_command(text: str) -> tuple[str, ...]:
    """Its words, as a shell splits them. On Windows a backslash is part of a path."""
    try:
        program, *arguments = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError:
        raise ValueError("a quote is not closed, or it ends in a backslash.") from None
    if operator := next((word for word in arguments if word in _SHELL_OPERATORS), None):
        raise ValueError(f"it is run with no shell, so {operator} has no effect. Use a script, or sh -c.")
    return os.path.expanduser(program), *arguments


def command_secrets(words: tuple[str, ...]) -> list[str]:
    """The reports show the options of a run, and a smart plug's command may hold its password."""
    values = (value for found in _SECRET.findall("\0".join(words)) for value in found)
    return [value for value in values if value and not value.startswith("--")]

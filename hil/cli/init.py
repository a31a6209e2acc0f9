"""`mcp-hil init`: a first profile, from what the device says of itself."""

import shlex
import shutil
import tempfile
from pathlib import Path

from hil.config.starter_profile import Survey, starter_profile
from hil.errors import ConfigError
from hil.plugin.survey import run_survey
from hil.report.results import load_results

DEFAULT_PROFILE = "device.toml"


def init(arguments: list[str]) -> int:
    """`arguments` are the device options. The profile's path may come before or after them."""
    name, options = _split(arguments)
    path = Path(name).expanduser()
    if path.exists() or path.is_symlink():
        raise ConfigError(
            f"{path} exists, and is left as it is. Name a new file: mcp-hil init NEW.toml OPTIONS"
        )
    if not path.parent.is_dir():
        raise ConfigError(f"{path}: its folder does not exist. Create it, or name another.")
    folder = Path(tempfile.mkdtemp(prefix="mcp-hil-init-"))
    code, found, shown_options = run_survey(folder, options)
    if found is None:  # the run has said why, and its logs are kept
        return code or 1
    survey, device = Survey.model_validate(found), load_results(folder).devices[0]
    shutil.rmtree(folder)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(starter_profile(survey, device.server, device.sdk))
    except OSError as error:
        raise ConfigError(f"{path}: cannot write it ({error.strerror}). Name another.") from None
    print(f"Wrote {path}. Of {len(survey.tools)} tools, {len(survey.allowed)} may be called.")
    print("Allow the safe ones in it, and then:" if len(survey.allowed) < len(survey.tools) else "Next:")
    print(" ", "mcp-hil run", *shown_options, f"--mcp-profile={shlex.quote(str(path))}")
    return 0


def _split(arguments: list[str]) -> tuple[str, list[str]]:
    if arguments and not arguments[0].startswith("-"):
        return arguments[0], arguments[1:]
    if arguments and arguments[-1].endswith(".toml"):
        is_a_value = any(each.startswith("-") and "=" not in each for each in arguments[-2:-1])
        if not (is_a_value or arguments[-1].startswith("-")):
            return arguments[-1], arguments[:-1]
    return DEFAULT_PROFILE, arguments

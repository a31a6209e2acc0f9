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
    """`arguments` is the profile's path, which may be left out, and then the device options."""
    named = bool(arguments) and not arguments[0].startswith("-")
    path, options = Path(arguments[0] if named else DEFAULT_PROFILE).expanduser(), arguments[named:]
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
    print("Allow the safe ones in it, and then:")
    print(" ", "mcp-hil run", *shown_options, f"--mcp-profile={shlex.quote(str(path))}")
    return 0

"""Device profiles: endpoints, limits, hints and known failures."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from hil.config.addresses import parse_endpoint
from hil.config.client_profile import Client
from hil.config.credentials import TokenVariables
from hil.config.files import Table, choose, load_toml
from hil.config.perf_profile import Perf
from hil.data import FIXTURES
from hil.errors import ConfigError
from hil.transports import TRANSPORTS
from hil.wire.requirements import catalogue
from hil.wire.revisions import REVISIONS

FORMAT = 1
SHIPPED = FIXTURES / "profiles"


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


TransportName = Annotated[str, AfterValidator(lambda name: choose(name, list(TRANSPORTS), "transport"))]
# TOML reads an unquoted revision as a date.
Revision = Annotated[str, BeforeValidator(lambda value: choose(str(value), list(REVISIONS), "revision"))]
RequirementId = Annotated[str, AfterValidator(lambda name: choose(name, list(catalogue()), "requirement"))]
Endpoints = Annotated[
    dict[TransportName, str],
    AfterValidator(
        lambda addresses: {name: str(parse_endpoint(name, text)) for name, text in addresses.items()}
    ),
]
Strings = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Limits(Table):
    sockets: PositiveInt | None = None
    streams: PositiveInt | None = None
    sessions: PositiveInt | None = None
    request_bytes: PositiveInt | None = None
    session_ttl_s: PositiveFloat | None = None
    heartbeat_s: PositiveFloat | None = None


class Hints(Table):
    arguments: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by tool, instead of generated ones


class KnownFailure(Table):
    requirement: RequirementId
    case: str
    reason: str = Field(min_length=1)
    symptoms: Strings = ()
    revisions: Annotated[tuple[Revision, ...], BeforeValidator(_listed)] = ()
    transports: Annotated[tuple[TransportName, ...], BeforeValidator(_listed)] = ()
    seen_in: str | None = None  # for a rule: the case of a check that provokes it
    intermittent: bool = False


class Profile(Table):
    format: Literal[1] = 1
    description: str = ""
    allow_tools: Strings = ()
    endpoints: Endpoints = Field(default_factory=dict)
    limits: Limits = Limits()
    hints: Hints = Hints()
    tokens: TokenVariables = TokenVariables()
    perf: Perf = Perf()
    client: Client | None = None  # makes the device an MCP client
    known_failures: tuple[KnownFailure, ...] = ()


def find_profile(name_or_file: str) -> Path:
    path = Path(name_or_file).expanduser()
    if path.is_file() or path.suffix.lower() == ".toml" or len(path.parts) > 1:
        return path
    try:
        name = choose(name_or_file, sorted(file.stem for file in SHIPPED.glob("*.toml")), "profile or a file")
    except ValueError as error:
        raise ConfigError(f"--mcp-profile: {error}") from None
    return SHIPPED / f"{name}.toml"


def load_profile(name_or_file: str) -> Profile:
    return load_toml(find_profile(name_or_file), Profile, newest_format=FORMAT)

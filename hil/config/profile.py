"""Device profiles: endpoints, limits, hints and known failures."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from hil.config.addresses import parse_endpoint
from hil.config.client_profile import Client
from hil.config.credentials import TokenVariables
from hil.config.files import Table, choose, load_toml
from hil.config.perf_profile import Perf
from hil.data import FIXTURES
from hil.errors import ConfigError
from hil.transports import TRANSPORTS
from hil.transports.base import QUIET_S
from hil.wire.clients import find_client
from hil.wire.requirements import catalogue
from hil.wire.revisions import REVISIONS

FORMAT = 2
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
ClientId = Annotated[str, AfterValidator(find_client)]
Strings = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Limits(Table):
    """The `[limits]` table: what the device is built to take."""

    sockets: PositiveInt | None = None
    streams: PositiveInt | None = None
    sessions: PositiveInt | None = None
    request_bytes: PositiveInt | None = None
    session_ttl_s: PositiveFloat | None = None
    heartbeat_s: PositiveFloat | None = None
    quiet_s: float = Field(default=QUIET_S, gt=0, le=60)
    watchdog_s: PositiveFloat | None = None


class Hints(Table):
    """The `[hints]` table: what cannot be worked out from what the device lists."""

    arguments: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by tool, instead of generated ones
    templates: dict[str, dict[str, str | int]] = Field(default_factory=dict)  # values for their variables


def _cause(name: str) -> str:
    requirement, slash, kind = name.partition("/")
    return choose(requirement, list(catalogue()), "requirement") + slash + kind


class KnownFailure(Table):
    """An excuse for one cause. It names the cause, or else a requirement and a case, as in format 1."""

    cause: Annotated[str, AfterValidator(_cause)] | None = None
    requirement: RequirementId | None = None
    case: Strings = ()
    reason: str = Field(min_length=1)
    symptoms: Strings = ()
    subjects: Strings = ()  # methods and tools
    backtraces: Strings = ()  # with `case`; with `cause`, they are the symptoms
    inputs: Strings = ()  # the fuzzer's names for what crashes the device
    blocks: Annotated[tuple[RequirementId, ...], BeforeValidator(_listed)] = ()  # others that checks wait on
    seen_in: Strings = ()  # the cases of the checks that provoke it
    transports: Annotated[tuple[TransportName, ...], BeforeValidator(_listed)] = ()
    revisions: Annotated[tuple[Revision, ...], BeforeValidator(_listed)] = ()
    intermittent: bool = False
    stays_down: bool = False  # a crash that the device does not come back from by itself

    @property
    def name(self) -> str:
        return self.cause or str(self.requirement)

    @property
    def checks(self) -> tuple[str, ...]:
        return self.seen_in or self.case

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if self.cause and (self.requirement or self.case or self.backtraces):
            raise ValueError("with a cause, leave out requirement, case and backtraces.")
        if not (self.cause or (self.requirement and self.case)):
            raise ValueError("give a cause, or a requirement and a case. mcp-hil accept writes them for you.")
        return self


class ApiGuard(Table):
    """The `[api]` table: where the recorded API is, and which of its parts change at run time."""

    file: str | None = None  # relative to the profile
    varies: Strings = ()


class Profile(Table):
    """What a user says of a device."""

    format: Literal[1, 2] = 2
    description: str = ""
    allow_tools: Strings = ()
    allow_few_calls: Strings = ()
    reboot_message: dict[str, Any] | None = None  # restarts a device that dials out, where nothing else can
    clients: Annotated[tuple[ClientId, ...], BeforeValidator(_listed)] = ()  # as --mcp-client
    endpoints: Endpoints = Field(default_factory=dict)
    limits: Limits = Limits()
    hints: Hints = Hints()
    api: ApiGuard = ApiGuard()
    tokens: TokenVariables = TokenVariables()
    perf: Perf = Perf()
    client: Client | None = None  # makes the device an MCP client
    known_failures: tuple[KnownFailure, ...] = ()

    @field_validator("client", mode="before")
    @classmethod
    def _is_no_name(cls, value: object) -> object:
        if isinstance(value, str | list):
            raise ValueError(
                "this is the table for a device that is a client. To name clients, write clients."
            )
        return value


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

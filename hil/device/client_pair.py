"""A second device, running mcp_server, for the reference client to call."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from hil.bench import BenchOptions, Board
from hil.config.client_profile import ServerUrl, parse_server_url
from hil.config.firmware import DEFAULT_FIRMWARE
from hil.device.client_device import ClientDevice
from hil.device.device import Device
from hil.errors import ConfigError, SkipCheck


@contextlib.contextmanager
def paired(client: ClientDevice) -> Iterator[tuple[Board, ServerUrl]]:
    """The server's board, and the URL at which the client reaches it."""
    options = _peer_options(client)
    settings = replace(client.settings, bench=options, profile=None, endpoint=None, transports=())
    with contextlib.closing(Device(settings, DEFAULT_FIRMWARE, lambda _: None)) as server:
        assert server.board is not None
        url = parse_server_url(server.address)
        if options.qemu:  # two emulators share no network, so the bytes pass through the bench
            client.server.diverted, url = (url.host, url.port), client.url._replace(path=url.path)
        try:
            yield server.board, url
        finally:
            client.server.diverted = None


def _peer_options(client: ClientDevice) -> BenchOptions:
    settings, own = client.settings, client.settings.bench
    if client.firmware is None or own is None:
        raise SkipCheck(
            "only the reference client is paired: other firmware may call tools that are not allowed"
        )
    logs = own.log_dir and own.log_dir / "peer"
    if settings.simulated:
        return BenchOptions(sim_args=own.sim_args, log_dir=logs)
    if settings.peer is None:
        raise SkipCheck(f"it needs a second device: add --mcp-peer {'qemu' if own.qemu else 'PORT'}")
    if own.qemu != (settings.peer.lower() == "qemu"):
        raise ConfigError("--mcp-peer: a board pairs with a board's port, and --mcp-qemu with 'qemu'.")
    if settings.peer == client.console_board.info.port:
        raise ConfigError("--mcp-peer: that is the client's own port. Name the second board's.")
    return BenchOptions(
        chip=own.chip,
        port=None if own.qemu else settings.peer,
        qemu=own.qemu,
        qemu_prog_path=own.qemu_prog_path,
        esptool_baud=own.esptool_baud,
        log_dir=logs,
    )

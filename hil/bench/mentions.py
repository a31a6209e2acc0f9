"""The addresses, ports and paths in a console line, ranked by how likely they are the device's own.

Every author words such lines anew, so anything shaped like an address counts. Its label only ranks it.
"""

import ipaddress
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

_MAX_LINE_CHARS = 1000
_PRIVATE = tuple(map(ipaddress.IPv4Network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8")))

_IP = r"\d{1,3}(?:\.\d{1,3}){3}(?![\d.]*\d)"
_PATH = r"/(?:[\w./~%-]*[\w/])?"
_MENTION = re.compile(
    rf"\b(?P<scheme>[a-z][a-z+]{{1,15}})://(?:[^\s/@]*@)?(?P<name>\[[\da-f:]+\]|[\w.<>*-]*)"
    rf"(?::(?P<url_port>\d{{1,5}}))?(?P<url_path>{_PATH})?"
    rf"|(?<![\w.])(?P<ip>{_IP}|localhost|\[::\])(?:(?::|', )(?P<ip_port>\d{{1,5}})\b(?P<ip_path>{_PATH})?)?"
    r"|(?:(?:(?<![a-z])|(?-i:(?=P)))port\b\W{0,3}|\b(?:tcp|listen(?:ing)?)\b[ :=/(]{1,3}|(?<![^\s=(])\*?:"
    r"|\b(?:listen(?:ing)?|serving|server|started|running|ready|up|bound) (?:on|at|to) )"
    rf"(?P<port>\d{{2,5}})\b(?!\.\d)(?P<port_path>{_PATH})?"
    r"|(?<![^\s=:'\"(])(?P<path>/[a-z][\w./~%-]*\w)",
    re.I,
)
_SCHEMES = {"http": 80, "ws": 80, "tcp": None}  # with the port that each implies
_STACK = re.compile(r"^@hil ready .*\bip=$|esp_netif_handlers: \S+ ip: $")
_LOG_TAG = re.compile(r"^[EWIDV] \([\d:. -]+\) [^:]*: ")
_CLAUSE_END = re.compile(r"[,;!]|\.\.+")
_FOREIGN = re.compile(
    r"gateway|router|mask|broker|mqtt|ntp|proxy|upstream|remote|backend|connect\w* to\W*$"
    r"|(?<![a-z])(?:gw|dns\d?|ota|from|ping|peer|client|(?:soft)?ap)(?![a-z])",
    re.I,
)
_OWN = re.compile(r"(?<![a-z])ip|addr|mcp|listen|serv|url|endpoint|connected|ready|start|running|port", re.I)
_ABOUT_A_PATH = re.compile(r"mcp|rpc|sse|path|endpoint|route|post|uri|url", re.I)


class Rank(IntEnum):
    """What the words before an address say. The likeliest is first."""

    STACK = 0  # the network stack, or our ready line, calls it the device's own
    OWN = 1
    UNLABELLED = 2
    FOREIGN = 3


@dataclass(frozen=True)
class Mention:
    """What one place in a console line, or one mDNS record, says. Any part may be missing."""

    host: str | None = None
    port: int | None = None
    path: str | None = None
    rank: Rank = Rank.OWN
    source: str | None = None  # the same for this place in the next boot's line, whatever its numbers


def mentions_in(line: str) -> Iterator[Mention]:
    line, label_start, last = line[:_MAX_LINE_CHARS], 0, Rank.UNLABELLED
    for found in _MENTION.finditer(line):
        label, label_start = line[label_start : found.start()], found.end()
        name, scheme = found["name"] or found["ip"], (found["scheme"] or "").lower()
        rank = _rank(label, last) if name else max(_rank(label + found[0], last), Rank.OWN)
        last = max(rank, Rank.OWN)
        host = _host(name or "")
        if scheme and scheme not in _SCHEMES:
            continue
        if name and host is None and not _names_the_device(name):
            continue
        if found["path"] and not _ABOUT_A_PATH.search(line):
            continue
        port = int(found["url_port"] or found["ip_port"] or found["port"] or 0) or None
        path = found["url_path"] or found["ip_path"] or found["port_path"] or found["path"]
        port = port or (_SCHEMES.get(scheme) if host else None)
        if (host or port or path) and (port or 0) < 65536:
            yield Mention(host, port, path, rank, re.sub(r"\d+", "", line[: found.start()]))


def is_private(host: str) -> bool:
    """Link-local addresses are left out: a cloud machine keeps its secrets at one."""
    return any(ipaddress.IPv4Address(host) in network for network in _PRIVATE)


def is_loopback(host: str) -> bool:
    return ipaddress.IPv4Address(host).is_loopback


def _rank(label: str, before: Rank) -> Rank:
    """A label that says nothing, as between a host and its port, leaves the rank of what came before it."""
    if _STACK.search(label):
        return Rank.STACK
    clauses = [clause for clause in _CLAUSE_END.split(_LOG_TAG.sub("", label)) if clause.strip()]
    own, foreign = _OWN.search(label), clauses and _FOREIGN.search(clauses[-1])
    if foreign or (before is Rank.FOREIGN and re.fullmatch(r"\W*(?:on )?port\W*\d*", label, re.I)):
        return Rank.FOREIGN
    return Rank.OWN if own else before


def _host(name: str) -> str | None:
    try:
        address = ipaddress.IPv4Address("127.0.0.1" if name.lower() == "localhost" else name)
    except ValueError:
        return None
    return None if address.is_unspecified or address.is_multicast or address.is_reserved else str(address)


def _names_the_device(name: str) -> bool:
    """A wildcard, a placeholder or an mDNS name. It is never looked up, but its port and path are of use."""
    return name in ("0.0.0.0", "[::]") or name.lower().endswith(".local") or not re.search(r"[.:]", name)

# SPDX-License-Identifier: GPL-2.0-only
"""The lines for many connections: their backlog, ports, files and conntrack."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl import keys
from nostall.sysctl.keys import names, values
from nostall.sysctl.sizing.arithmetic import Sizing
from nostall.sysctl.sizing.need import Need, Value, power_of_two

BACKLOG, PORTS = "net.core.somaxconn", "net.ipv4.ip_local_port_range"
FILES_EACH, FILES_IN_ALL = "fs.nr_open", "fs.file-max"
TRACKED, BUCKETS = (f"net.netfilter.nf_conntrack_{name}" for name in ("max", "buckets"))
LIMITS = (BACKLOG, FILES_EACH, FILES_IN_ALL, TRACKED)
KEYS = (*LIMITS, PORTS)
# Written with a leading -, since a host that tracks no connections lacks them.
OPTIONAL = (TRACKED, BUCKETS)
_LARGEST_BACKLOG = 65535
_WIDE_PORTS = (32768, 65535)  # as in the profile many-connections: services listen below
_RAM_FOR_EACH_FILE = 10 << 10  # by which the kernel chooses fs.file-max


def sockets(sizing: Sizing) -> int:
    return sizing.need.connections + sizing.flows


def open_files(sizing: Sizing) -> int:
    return power_of_two(max(_with_margin(sizing), 1024))


def source_addresses(sizing: Sizing) -> int:
    """How many it takes if every connection goes out to the same address and port."""
    return -(-_with_margin(sizing) // _count(*_WIDE_PORTS))


def settings(sizing: Sizing) -> Iterator[Value]:
    need = sizing.need
    if not need.connections:
        return
    wanted = min(sockets(sizing), _LARGEST_BACKLOG)
    if backlog := _raised(need, BACKLOG, wanted, _default(need, BACKLOG)[0]):
        yield Value(
            BACKLOG,
            str(backlog),
            "Room for the clients to come back at once, as after a restart. This only caps what "
            "a program gives to listen(): raise its own backlog too, and restart it.",
        )
        yield Value(
            "net.ipv4.tcp_max_syn_backlog",
            str(backlog),
            "The same for handshakes under way. It counts only where SYN cookies are off.",
        )
    yield from _ports(sizing)
    files = open_files(sizing)
    if each := _raised(need, FILES_EACH, files, _default(need, FILES_EACH)[0]):
        yield Value(FILES_EACH, str(each), "The most that a process's limit on open files can be.")
    by_ram = need.ram // _RAM_FOR_EACH_FILE
    if in_all := _raised(need, FILES_IN_ALL, _with_margin(sizing), by_ram):
        yield Value(FILES_IN_ALL, str(in_all), "Open files of all processes together.")
    yield from _conntrack(sizing)


def _ports(sizing: Sizing) -> Iterator[Value]:
    usual = _default(sizing.need, PORTS)
    wanted = _with_margin(sizing)
    if wanted > min(_count(*usual), _count(*(sizing.need.now(PORTS) or usual))):
        enough = usual if wanted <= _count(*usual) else _WIDE_PORTS
        # A wider range that the host has chosen stays.
        first, last = max(enough, sizing.need.now(PORTS) or enough, key=lambda r: _count(*r))
        yield Value(
            PORTS,
            f"{first} {last}",
            f"{_count(first, last):,} source ports for each destination. Only outgoing "
            "connections use them. To start lower, name each port that a service listens on in "
            "net.ipv4.ip_local_reserved_ports, or such a connection can take it first.",
        )


def _conntrack(sizing: Sizing) -> Iterator[Value]:
    need = sizing.need
    # As nf_conntrack_init_start() chooses it.
    default = 1 << 18 if need.ram > 4 << 30 else 1 << 16 if need.ram > 1 << 30 else need.ram >> 17
    if entries := _raised(need, TRACKED, power_of_two(2 * sockets(sizing)), default):
        yield Value(
            TRACKED,
            str(entries),
            "With a stateful firewall or NAT: an entry for each connection, and one for each "
            "that closed lately. Such a host must name nf_conntrack in a file in "
            "/etc/modules-load.d, or the key is not there yet at boot. Others skip the line.",
        )
        if entries > default:
            yield Value(BUCKETS, str(max(entries, 1 << 13)), "Keep the table's chains short.")


def _raised(need: Need, key: str, wanted: int, default: int) -> int | None:
    return max(wanted, default) if wanted > need.assured(key, default) else None


def _default(need: Need, key: str) -> list[int]:
    return values.numbers(keys.table(need.version)[names.to_path(key)].default)


def _with_margin(sizing: Sizing) -> int:
    return sockets(sizing) * 5 // 4


def _count(first: int, last: int) -> int:
    return last - first + 1

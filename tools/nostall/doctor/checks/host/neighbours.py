# SPDX-License-Identifier: GPL-2.0-only
"""The tables of ARP and IPv6 neighbours, which all namespaces share."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.doctor.check import Answer, Check, Finding, History, Seen
from nostall.proc.links import neighbour_tables

_FAMILIES = {"arp_cache": "ipv4", "ndisc_cache": "ipv6"}


def judge(seen: Seen) -> Iterator[Answer]:
    before, after = seen.before(neighbour_tables), seen.after(neighbour_tables)
    for name in sorted(before.keys() & after.keys() & _FAMILIES.keys()):
        table, keys = after[name], f"net.{_FAMILIES[name]}.neigh.default"
        if not (refused := table.refusals - before[name].refusals):
            yield from [History("refused neighbours", table.refusals)] * bool(table.refusals)
            continue
        evidence = (
            f"The neighbour table {name} is full at gc_thresh3's {table.limit} entries, and "
            f"refused {refused}. No program here can reach a neighbour that is not in it."
        )
        limit = max(4 * table.limit, 4096)
        values = {f"{keys}.gc_thresh3": limit}
        # Above this, entries are thrown out after 5 s.
        if table.soft_limit < limit // 2:
            values[f"{keys}.gc_thresh2"] = limit // 2
        advice = seen.machine.setting_on_host("Allow more entries.", values)
        yield Finding("neighbours", evidence, advice, explains=["IpOutDiscards", "UdpSndbufErrors"])


CHECK = Check("the neighbour tables", judge, counts=[neighbour_tables])

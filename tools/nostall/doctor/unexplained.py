# SPDX-License-Identifier: GPL-2.0-only
"""The traffic that was seen, and the drops and errors for which no finding accounts."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

from nostall.doctor.check import Finding, Seen
from nostall.errors import NostallError
from nostall.proc import counters, links

COUNTS = (counters.with_ipv6, links.links, links.qdiscs)
# Under nstat's names. Retransmissions are left out: every full path has some.
ERRORS = (
    *("IpInHdrErrors", "IpInDiscards", "IpOutDiscards", "IpReasmFails", "IpFragFails"),
    *("TcpInErrs", "UdpInErrors", "UdpSndbufErrors"),
    *("TcpExtListenDrops", "TcpExtTCPBacklogDrop", "TcpExtTCPRcvQDrop", "TcpExtTCPOFODrop"),
    *("TcpExtTCPZeroWindowDrop", "TcpExtTCPAbortOnMemory", "TcpExtTCPAbortOnTimeout"),
    *("TcpExtTCPTimeWaitOverflow", "TcpExtIPReversePathFilter", "TcpExtPFMemallocDrop"),
)
_OF_A_LINK = ("receive_errors", "send_errors", "receive_drops", "send_drops", "ring_drops")
_TRAFFIC = {
    "tcp_opened": ("TcpActiveOpens", "TcpPassiveOpens"),
    "tcp_segments": ("TcpInSegs", "TcpOutSegs"),
    "tcp_resent": ("TcpRetransSegs",),
    "udp_datagrams": ("UdpInDatagrams", "UdpOutDatagrams"),
}


def _risen(seen: Seen) -> Iterator[tuple[str, str, int]]:
    """Each kind, where it was, and how many."""
    with contextlib.suppress(NostallError, OSError):
        yield from ((name, "", seen.rise(name)) for name in ERRORS)
    with contextlib.suppress(NostallError, OSError):
        before, after = seen.before(links.links), seen.after(links.links)
        for index in sorted(before.keys() & after.keys()):
            for name in _OF_A_LINK:
                count = getattr(after[index], name) - getattr(before[index], name)
                yield name.replace("_", " "), f" on {after[index].name}", count
        earlier = seen.before(links.qdiscs)
        for place, qdisc in seen.after(links.qdiscs).items():
            if qdisc.is_root and place in earlier and place.device in after:
                count = qdisc.drops - earlier[place].drops
                yield "qdisc drops", f" on {after[place.device].name}", count


def left_by(findings: Sequence[Finding], everywhere: Sequence[Seen]) -> dict[str, int]:
    left = {}
    for seen in everywhere:
        name = seen.namespace.name
        explained = {
            kind for each in findings if each.namespace in (None, name) for kind in each.explains
        }
        for kind, where, count in _risen(seen):
            if count > 0 and kind not in explained:
                left[f"{kind}{where}" + f" in {name}" * bool(name)] = count
    return left


def traffic(everywhere: Sequence[Seen]) -> dict[str, int]:
    totals = Counter[str]()
    for seen in everywhere:
        with contextlib.suppress(OSError):
            totals.update({name: sum(map(seen.rise, each)) for name, each in _TRAFFIC.items()})
    return dict(totals)

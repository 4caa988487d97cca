# SPDX-License-Identifier: GPL-2.0-only
"""The collapse and dm-crypt counters, and drift from the sysctl files, as Prometheus text."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.crypt.mapper import XTSPROXY_PARAMETERS, InlineStatus, xtsproxy_counts
from nostall.errors import NostallError
from nostall.sysctl import live, names, profiles, sources, waiving
from nostall.sysctl.findings import SEVERITIES
from nostall.sysctl.host import Target
from nostall.sysctl.prediction import predict
from nostall.sysctl.rules.surroundings import drifted
from nostall.sysctl.sources import File
from nostall.trace import counters

_SLICE_PREFIX = "TCPCollapseSlice"
# TcpExt's name, ours, and its meaning.
_TCP_COUNTERS = {
    "TCPRcvCollapsed": ("collapsed_packets", "Packets freed by collapsing a receive queue."),
    "PruneCalled": ("prune_calls", "Times that a socket had to make room for a segment."),
    "RcvPruned": ("prune_failures", "Times that making room failed."),
    "OfoPruned": ("out_of_order_prunes", "Times that out-of-order data was dropped for room."),
    "TCPRcvQDrop": ("receive_queue_drops", "In-order segments dropped for lack of memory."),
    "TCPOFODrop": ("out_of_order_drops", "Out-of-order segments dropped for lack of memory."),
    "TCPZeroWindowDrop": ("zero_window_drops", "Segments dropped because the window was shut."),
    "TCPCollapseSlice": ("collapse_slices", "Slices of a receive queue that were collapsed."),
    "TCPCollapseSliceFreed": ("collapse_slice_freed_bytes", "Bytes that slices freed."),
    "TCPCollapseSliceShort": ("collapse_slices_short", "Slices that did not make room."),
    "TCPCollapseSliceEvicted": ("collapse_slice_evicted_bytes", "Bytes that slices evicted."),
    "TCPCollapseOverdraft": (
        "collapse_overdrafts",
        "Segments admitted beyond the buffer while slices caught up.",
    ),
}


class Sample(NamedTuple):
    name: str  # a counter's ends in _total
    help: str
    value: int
    labels: Mapping[str, str] = {}


def tcp_samples(netstat: str) -> Iterator[Sample]:
    for nstat_name, count in counters.parse(netstat).items():
        counter = nstat_name.removeprefix("TcpExt")
        if counter in _TCP_COUNTERS or counter.startswith(_SLICE_PREFIX):
            # A kernel patched by a later release can have counters that we have no name for.
            derived = f"collapse_slice_{counter.removeprefix(_SLICE_PREFIX).lower()}"
            name, meaning = _TCP_COUNTERS.get(counter, (derived, "A counter of the TCP patch."))
            yield Sample(f"nostall_tcp_{name}_total", f"{meaning} TcpExt {counter}.", count)


def crypt_samples(status: str) -> Iterator[Sample]:
    """From `dmsetup status --target crypt`, which has a line for each target of a volume."""
    volumes = InlineStatus.parse_all(status)
    for volume, state in volumes.items():
        meaning = "Whether force_inline is on for a dm-crypt volume."
        yield Sample("nostall_crypt_force_inline", meaning, int(bool(state.on)), {"volume": volume})
    for volume, state in volumes.items():
        for name, total in state.paths.items():
            meaning = "A dm-crypt volume's counters, named as in its status line."
            labels = {"volume": volume, "event": name}
            yield Sample("nostall_crypt_events_total", meaning, total, labels)


def _tcp() -> Iterator[Sample]:
    yield from tcp_samples(Path("/proc/net/netstat").read_text())
    if (limit := live.path_of(profiles.COLLAPSE_LIMIT_KEY)).exists():
        meaning = f"{profiles.COLLAPSE_LIMIT_KEY}; absent on a kernel without the patch."
        yield Sample("nostall_tcp_collapse_limit_bytes", meaning, int(limit.read_text()))


def _crypt() -> Iterator[Sample]:
    # A host without device-mapper volumes needs neither dmsetup nor root.
    if any(Path("/sys/block").glob("dm-*")):
        # Otherwise one volume with an unusual name makes dmsetup fail for all.
        status = process.run("dmsetup", "status", "--target", "crypt", "--manglename=none")
        yield from crypt_samples(status)
    if XTSPROXY_PARAMETERS.exists():
        for route, count in xtsproxy_counts().items():
            meaning = "Cipher requests by the route that xtsproxy gave them."
            yield Sample("nostall_xtsproxy_requests_total", meaning, count, {"route": route})


def sysctl_samples(target: Target) -> Iterator[Sample]:
    prediction = predict(sources.discover(target.root), target, whole_host=True)
    sifted = waiving.judge(prediction, target)
    may_drift = {each.finding.key for each in sifted.waived if each.finding.code == "drift"}
    for path, differs in sorted(drifted(prediction).items()):
        meaning = "Whether a key's live value differs from the one that the files give at boot."
        if (key := names.dotted(path)) not in may_drift:
            yield Sample("nostall_sysctl_drift", meaning, int(differs), {"key": key})
    used = {each.waiver for each in sifted.waived}
    for state, count in (
        ("used", len(used)),
        ("stale", len(sifted.stale)),
        ("expired", len(sifted.expired)),
    ):
        meaning = "Waivers of the audit's findings."
        yield Sample("nostall_sysctl_waivers", meaning, count, {"state": state})
    found = Counter(finding.severity for finding in sifted.findings)
    for severity in SEVERITIES:
        meaning = "Findings of `nostall sysctl audit` that are not waived."
        yield Sample("nostall_sysctl_findings", meaning, found[severity], {"severity": severity})


def collect(say: Callable[[str], None], waivers: File | None = None) -> list[Sample]:
    """One source that fails does not cost the others."""
    samples = []
    sysctl = functools.partial(sysctl_samples, Target(waivers=waivers))
    for name, collector in (("tcp", _tcp), ("crypt", _crypt), ("sysctl", sysctl)):
        try:
            samples += list(collector())
            success = 1
        except (NostallError, OSError) as error:
            say(f"nostall: no {name} metrics: {error}")
            success = 0
        meaning = "Whether a source of these metrics could be read."
        samples.append(Sample("nostall_collector_success", meaning, success, {"collector": name}))
    return samples


def render(samples: Iterable[Sample]) -> str:
    families: dict[str, list[str]] = {}
    for name, meaning, value, labels in samples:
        kind = "counter" if name.endswith("_total") else "gauge"
        lines = families.setdefault(name, [f"# HELP {name} {meaning}", f"# TYPE {name} {kind}"])
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        lines.append(f"{name}{{{pairs}}} {value}" if pairs else f"{name} {value}")
    return "".join(f"{line}\n" for lines in families.values() for line in lines)


def _escaped(text: str) -> str:
    valid = text.encode(errors="backslashreplace").decode()
    return valid.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

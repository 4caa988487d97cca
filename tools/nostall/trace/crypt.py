# SPDX-License-Identifier: GPL-2.0-only
"""How much of a dm-crypt request's time goes to queues?"""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from nostall.crypt import devices
from nostall.crypt.volume import describe
from nostall.proc import disks
from nostall.trace import bpftrace, common
from nostall.trace.bpftrace import TracerError
from nostall.trace.common import Trace
from nostall.units import show_ns

FUNCTIONS = ("crypt_map", "crypt_convert", "crypt_endio", "dm_submit_bio_remap", "clone_endio")
# The probes themselves count as queueing, so a smaller share proves nothing.
NOTABLE_SHARE = 0.25


def _finished(folders: Sequence[Path]) -> tuple[int, int]:
    """Requests, and their milliseconds, by the block layer's count."""
    totals = disks.totals()
    still_open = [totals[folder.name] for folder in folders if folder.name in totals]
    return sum(t.reads + t.writes for t in still_open), sum(t.waited_ms for t in still_open)


def watch(seconds: float) -> Trace:
    trace = Trace()
    if not (volumes := devices.crypt_devices()):
        trace.verdict = "No dm-crypt volume is open: this host does not need the patch."
        return trace
    folders = [volume.sysfs for volume in volumes]
    maps: bpftrace.Maps = {}
    with contextlib.ExitStack() as probes:
        try:
            common.require_functions(*FUNCTIONS, clones_of=["crypt_convert"])
            maps = probes.enter_context(bpftrace.running(common.script("crypt.bt")))
            trace.probe = "crypt_map"
        except TracerError as error:
            trace.notes.append(str(error))
        before = _finished(folders)
        trace.seconds = common.wait(seconds)
        requests, milliseconds = (b - a for a, b in zip(before, _finished(folders)))
    trace.kernel_counts = {"requests": requests}

    if not trace.probe:
        trace.mean_ns = {"total": milliseconds * 1e6 / requests} if requests > 0 else {}
    else:
        for part in ("total", "cipher", "device"):
            trace.histograms[part] = bpftrace.histogram(maps, f"@{part}_ns")
        traced = trace.counts["requests"] = sum(b["count"] for b in trace.histograms["total"])
        if traced:
            means = {part: maps["@sum_ns"].get(part, 0) / traced for part in trace.histograms}
            queues = max(0, means["total"] - means["cipher"] - means["device"])
            trace.mean_ns = means | {"queues": queues}
    queueing = [each.name for each in map(describe, volumes) if each.mode == "workqueues"]
    trace.found, trace.verdict = judge(trace.mean_ns, bool(queueing))
    return trace


def judge(mean_ns: dict[str, float], any_default_volume: bool) -> tuple[bool, str]:
    if not mean_ns:
        return False, "No volume was read or written while we watched: trace under load."
    total = show_ns(mean_ns["total"])
    if "queues" not in mean_ns:
        return False, f"A request took {total} on average; only probes can tell where."
    share = mean_ns["queues"] / mean_ns["total"]
    seen = f"Queues take {share:.0%} of a request's {total}"
    if share < NOTABLE_SHARE:
        return False, f"{seen}: this host does not need the patch."
    if any_default_volume:
        return True, f"{seen}: try upstream's flags first, as `nostall crypt status` shows."
    return False, f"{seen}, yet every volume skips what it can: that is bulk I/O, or the probes."

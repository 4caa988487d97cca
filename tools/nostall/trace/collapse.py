# SPDX-License-Identifier: GPL-2.0-only
"""Does this host stall on large TCP windows, in what, and on which connections?"""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from nostall.proc import counters, files, owners
from nostall.sysctl.files import profiles
from nostall.trace import bpftrace, common, window
from nostall.trace.bpftrace import Bucket, TracerError
from nostall.trace.common import Trace
from nostall.units import show_ns

# Each calls the next. The last is timed for one run of packets at a time, so it can understate.
FUNCTIONS = ("tcp_try_rmem_schedule", "tcp_prune_queue", "tcp_collapse")
COLLAPSED = "TcpExtTCPRcvCollapsed"
COUNTERS = ("TcpExtPruneCalled", COLLAPSED, "TcpExtTCPCollapseSlice", "TcpExtTCPRcvQDrop")
WORST_KEPT = 10
# The profile's limit leaves stalls of up to 1 ms, so below this it would change little.
STALL_NS = 2_000_000
REPORT_SECONDS = 15
_REPORTING = 'interval:s:%d { print(@latency_ns); print(@total_ns); printf("reported"); }'


def owner(inode: int) -> tuple[int | None, str | None]:
    """The first process that has the socket open."""
    for pid in owners.pids() if inode else ():
        if f"socket:[{inode}]" in owners.open_files(pid):
            with contextlib.suppress(OSError):
                return pid, Path(f"/proc/{pid}/comm").read_text(errors="replace").removesuffix("\n")
    return None, None


class WorstEvents:
    """The longest call of each of the worst connections, from the scripts' lines."""

    def __init__(self) -> None:
        self._by_connection: dict[tuple[str, str], dict[str, Any]] = {}
        # Each script has a thread.
        self._lock = threading.Lock()

    def add(self, line: str, name: str = "overflow") -> None:
        with self._lock:
            self._add(line, name)

    def _add(self, line: str, event_name: str) -> None:
        *numbers, local, local_port, remote, remote_port = line.split()
        ns, queued, buffer, uid, inode = map(int, numbers)
        ends = _endpoint(local, local_port), _endpoint(remote, remote_port)
        if not (event := self._by_connection.get(ends)):
            if len(kept := self.events()) == WORST_KEPT:
                if ns <= kept[-1]["ns"]:
                    return
                del self._by_connection[kept[-1]["local"], kept[-1]["remote"]]
            pid, name = owner(inode)
            event = {"ns": 0, "local": ends[0], "remote": ends[1], "pid": pid, "process": name}
            self._by_connection[ends] = event
        if ns > event["ns"]:
            event |= {"ns": ns, "uid": uid, "queued_bytes": queued, "buffer_bytes": buffer}
            event["event"] = event_name

    def events(self) -> list[dict[str, Any]]:
        return sorted(self._by_connection.values(), key=lambda event: -event["ns"])


def _endpoint(address: str, port: str) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def _script(function: str) -> str:
    """The others are called only on overflow, so they can afford kprobes, which need less."""
    text = common.script("collapse.bt")
    if function != FUNCTIONS[0]:
        for old, new in (
            (f"func:{FUNCTIONS[0]}", f"probe:{function}"),
            ("[args->sk]", "[(uint64)curtask, cpu]"),
            ("args->sk", "((struct sock *)arg0)"),
            # Each of their calls counts.
            ("args->size", "0x7fffffff"),
            ("retval == 0", "0"),
        ):
            text = text.replace(old, new)
    return text


def _attach(
    probes: contextlib.ExitStack,
    trace: Trace,
    script: Callable[[str], str],
    on_line: Callable[[str], None],
) -> bpftrace.Maps:
    """To the first function that allows it. `trace` learns which, and why not to the others."""
    for function in FUNCTIONS:
        try:
            common.require_functions(function)
            maps = probes.enter_context(bpftrace.running(script(function), on_line=on_line))
        except TracerError as error:
            trace.notes.append(str(error))
        else:
            trace.probe = function
            return maps
    return {}


def histograms(seconds: float = math.inf) -> Generator[tuple[list[Bucket], int], None, None]:
    """All overflows so far and their total time: at once, then at each report, and at the end."""

    def script(function: str) -> str:
        return _script(function).replace("$took >= 100000", "0") + _REPORTING % REPORT_SECONDS

    def so_far() -> tuple[list[Bucket], int]:
        return bpftrace.histogram(maps, "@latency_ns"), maps.get("@total_ns", 0)

    trace, reported = Trace(), threading.Event()
    with contextlib.ExitStack() as probes:
        maps = _attach(probes, trace, script, lambda _: reported.set())
        if not trace.probe:
            raise TracerError(
                f"the histogram needs probes: {'; '.join(dict.fromkeys(trace.notes))}"
            )
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            yield so_far()
            patience = 4 * REPORT_SECONDS
            if not reported.wait(min(left, patience)) and left > patience:
                raise TracerError("bpftrace has stopped reporting: start this again")
            reported.clear()
    yield so_far()


def watch(seconds: float) -> Trace:
    trace, worst = Trace(), WorstEvents()
    with contextlib.ExitStack() as probes:
        maps = _attach(probes, trace, _script, worst.add)
        if trace.probe:
            window.attach(probes, trace, worst.add)
        with counters.rise() as risen:
            trace.seconds = common.wait(seconds)
    trace.notes = list(dict.fromkeys(trace.notes))
    trace.kernel_counts = {name: risen[name] for name in COUNTERS}
    if trace.probe:
        calls = trace.histograms["overflow"] = bpftrace.histogram(maps, "@latency_ns")
        trace.counts = {"overflows": sum(bucket["count"] for bucket in calls)}
        trace.worst = worst.events()
    limit = files.number(profiles.COLLAPSE_LIMIT_KEY)
    longest = maps.get("@longest_ns", 0) if trace.probe else None
    event = "overflow"
    if trace.worst and trace.worst[0]["ns"] >= STALL_NS:
        longest, event = trace.worst[0]["ns"], trace.worst[0]["event"]
    trace.found, trace.verdict = judge(longest, risen, counters.totals()[COLLAPSED], limit, event)
    return trace


def judge(
    longest_ns: int | None,
    risen: Counter[str],
    since_boot: int,
    limit: int | None,
    event: str = "overflow",
) -> tuple[bool, str]:
    """`longest_ns` is None without probes, and `limit` on a kernel without the patch."""
    key = profiles.COLLAPSE_LIMIT_KEY
    if longest_ns is not None and longest_ns >= STALL_NS:
        if limit is None:
            remedy = f"the patch's {key} would bound that"
        elif limit:
            remedy = f"lower {key}, and check it in that connection's namespace"
        else:
            remedy = f"set {key} to bound that"
        what = window.EVENTS[event]
        return True, f"{what[0].upper()}{what[1:]} held a CPU for {show_ns(longest_ns)}: {remedy}."
    if risen[COLLAPSED] and longest_ns is None:
        return False, "Queues collapsed, but only probes can tell for how long: see the notes."
    if risen["TcpExtTCPCollapseSlice"]:
        return (
            False,
            f"The limit is working: the longest overflow took {show_ns(longest_ns or 0)}.",
        )
    if risen[COLLAPSED]:
        return False, (
            f"Queues collapsed, in at most {show_ns(longest_ns or 0)}: "
            "under this load, this host does not need the patch."
        )
    if since_boot:
        return False, (
            f"Nothing collapsed while we watched, but {since_boot} packets have since boot: "
            "trace for longer, at peak load."
        )
    if longest_ns is None:
        return False, "Nothing has collapsed since boot. Only probes can see other stalls."
    return False, (
        f"Nothing took {show_ns(STALL_NS)}, and nothing has collapsed since boot: "
        "this host does not need the patch, under this load."
    )

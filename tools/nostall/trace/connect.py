# SPDX-License-Identifier: GPL-2.0-only
"""Is connect() slow because a destination's ports are filling?"""

import contextlib
import importlib
import re
from collections.abc import Iterator, Sequence

from nostall.proc import counters
from nostall.trace import bpftrace, common
from nostall.trace.bpftrace import Bucket, TracerError
from nostall.trace.common import Trace, percentile_ns
from nostall.units import show_ns

FUNCTION, FOR_IPV6, PORT_SEARCH = "tcp_v4_connect", "tcp_v6_connect", "__inet_hash_connect"
# A search through half of the default range takes longer than this.
SLOW_NS = 1 << 19


@contextlib.contextmanager
def _with_bcc(functions: Sequence[str]) -> Iterator[Trace]:
    try:
        bcc = importlib.import_module("bcc")
    except ImportError:
        raise TracerError("bcc is not installed for this Python (Debian: python3-bpfcc)") from None
    try:
        program = bcc.BPF(text=common.script("connect.bcc.c").encode(), cflags=["-w"])
        for function in functions:
            program.attach_kprobe(event=function.encode(), fn_name=b"connect_begins")
            program.attach_kretprobe(event=function.encode(), fn_name=b"connect_ends")
        program.attach_kretprobe(event=PORT_SEARCH.encode(), fn_name=b"search_ends")
    except Exception as error:  # bcc raises nothing narrower
        raise TracerError(f"bcc could not attach; it needs the kernel's headers: {error}") from None
    trace = Trace(probe=f"{' and '.join(functions)}, with bcc")
    try:
        yield trace
        trace.histograms["connect"] = [
            Bucket(min_ns=1 << bits.value >> 1, max_ns=(1 << bits.value) - 1, count=count.value)
            for bits, count in program[b"latency_ns"].items()
            if count.value
        ]
        trace.counts["no_port"] = program[b"no_port"][0].value
    finally:
        program.cleanup()


@contextlib.contextmanager
def _with_bpftrace(functions: Sequence[str]) -> Iterator[Trace]:
    trace = Trace(probe=f"{' and '.join(functions)}, with bpftrace")
    script = common.script("connect.bt")
    if FOR_IPV6 not in functions:
        script = re.sub(rf"\w+:{FOR_IPV6},", "", script)
    with bpftrace.running(script) as maps:
        yield trace
    trace.histograms["connect"] = bpftrace.histogram(maps, "@latency_ns")
    trace.counts["no_port"] = maps.get("@no_port", 0)


def watch(seconds: float) -> Trace:
    trace, notes, functions = Trace(), [], [FUNCTION]
    try:
        common.require_functions(FOR_IPV6)
        functions.append(FOR_IPV6)
    except TracerError as error:
        notes.append(str(error))
    with contextlib.ExitStack() as probes:
        for tracer in (_with_bcc, _with_bpftrace):
            try:
                common.require_functions(FUNCTION, PORT_SEARCH)
                trace = probes.enter_context(tracer(functions))
                break
            except TracerError as error:
                notes.append(str(error))
        with counters.rise() as risen:
            trace.seconds = common.wait(seconds)
    trace.notes = list(dict.fromkeys(notes))
    opens = risen["TcpActiveOpens"]
    trace.kernel_counts = {"TcpActiveOpens": opens}
    if trace.probe:
        calls = trace.histograms["connect"]
        trace.counts["calls"] = sum(bucket["count"] for bucket in calls)
        trace.found, trace.verdict = judge(calls, trace.counts["no_port"])
    else:
        trace.verdict = f"{opens} connections were opened; only probes can tell how fast."
    return trace


def judge(calls: Sequence[Bucket], no_port: int) -> tuple[bool, str]:
    remedy = "widen the range with the profile many-connections, or reuse connections"
    if no_port:
        return True, f"{no_port} calls of connect() found no free port: {remedy}."
    if (tail := percentile_ns(calls, 99)) is None:
        return False, "No connection was opened while we watched: trace under load."
    if tail >= SLOW_NS:
        return True, (
            f"1% of connect() calls took over {show_ns(tail)}, as when half of the ports to a "
            f"destination are taken: {remedy}."
        )
    return False, f"99% of connect() calls took under {show_ns(2 * tail)}: nothing to tune."

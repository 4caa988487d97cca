# SPDX-License-Identifier: GPL-2.0-only
"""The oscillating reader across a real path. It changes nothing on either host."""

import contextlib
import itertools
import os

from rich.console import RenderableType

from nostall import resources
from nostall.errors import NostallError
from nostall.proc import counters
from nostall.progress import say
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall.trace.bpftrace import TracerError
from nostall.units import show_ns
from nostall_bench.net import reader
from nostall_bench.net.transfer import rate_mbit
from nostall_bench.records import Batches, Result
from nostall_bench.report import tables
from nostall_bench.run.latency import trace_latency
from nostall_bench.series import Series
from nostall_bench.tcp.report import figures
from nostall_bench.tcp.runs import PathRun, reader_samples
from nostall_bench.tcp.settings import PathSettings

KEYS = ("net.ipv4.tcp_rmem", "net.ipv4.tcp_adv_win_scale", profiles.COLLAPSE_LIMIT_KEY)


def run(settings: PathSettings) -> Batches[PathRun]:
    files = {key: live.path_of(key) for key in KEYS}
    sysctls = {key: " ".join(f.read_text().split()) for key, f in files.items() if f.exists()}
    record: PathRun = {"sysctls": sysctls, "counters": {}}
    skipped = {}
    with contextlib.ExitStack() as probes:
        try:
            if os.geteuid() != 0:
                raise TracerError("probes need root")
            script = resources.packaged("nostall_bench.tcp", "making_room.bt")
            limit = int(sysctls.get(profiles.COLLAPSE_LIMIT_KEY, 0))
            record["latency"] = probes.enter_context(trace_latency(script, limit))
        except TracerError as error:
            skipped["stall times"] = str(error)
        before = counters.of_process()
        record["samples"] = _read(settings)
        record["counters"] = counters.of_process() - before
    yield [record], skipped


def _read(settings: PathSettings) -> list[reader.Sample]:
    phases = settings.fast_seconds, settings.slow_seconds, settings.slow_percent, settings.cycles
    total = settings.cycles * (settings.fast_seconds + settings.slow_seconds)
    samples = []
    try:
        with contextlib.ExitStack() as stack:
            peers = [
                stack.enter_context(reader.connect(settings.address, settings.port))
                for _ in range(settings.flows)
            ]
            for sample in reader.oscillate(reader.Flows(peers, False, 0), *phases):
                samples.append(sample)
                if sample["second"] == 1:
                    say(
                        f"Cycle {sample['cycle']}, {sample['phase']}: {total - len(samples)} s left"
                    )
    except (OSError, UnicodeError) as error:
        raise NostallError(
            f"cannot read from {settings.address!r} port {settings.port} ({error}): start "
            "`nostall bench daemon` there, with that --address and the same --flows"
        ) from None
    if not any(sample["bytes"] for sample in samples):
        raise NostallError("the daemon sent nothing: give it the same --flows")
    return samples


def series(result: Result[PathRun]) -> list[Series]:
    """Each fast phase after the first counts as a run."""
    (run,) = result["runs"]
    fast = [each for each in figures.arrivals(reader_samples(run)) if each["phase"] == "fast"]
    phases = [list(phase) for _, phase in itertools.groupby(fast, lambda each: each["cycle"])]
    rates = [rate_mbit(phase) or 0 for phase in phases[1:] or phases]
    found = [Series("path", "reader", figures.GOODPUT, rates)] if rates else []
    if longest := figures.longest_ms(run):
        found.append(Series("path", "reader", figures.LONGEST, [longest]))
    return found


def render(result: Result[PathRun]) -> list[RenderableType]:
    (run,) = result["runs"]
    parts: list[RenderableType] = [f"{key} = {value}" for key, value in run["sysctls"].items()]
    parts += figures.byte_check([run])
    if "latency" in run and run["latency"]["histogram"]:
        parts += [
            "",
            "Packets, by the time that making room for one took",
            tables.histograms({"Packets": run["latency"]}),
        ]
    return parts


def verdict(result: Result[PathRun]) -> list[str]:
    (run,) = result["runs"]
    if not (collapsed := run["counters"].get("TcpExtTCPRcvCollapsed")):
        return ["Nothing collapsed on this path, so the limit plays no part."]
    longest = figures.longest_ms(run)
    stall = f", and the longest stall took {show_ns(longest * 1e6)}" if longest else ""
    return [f"{collapsed} packets were collapsed{stall}."]

# SPDX-License-Identifier: GPL-2.0-only
"""Running fio on each variant and collecting its raw figures."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from nostall import process
from nostall.crypt import mapper
from nostall.progress import say
from nostall.trace.latency import trace_latency
from nostall_bench.crypt.settings import CryptSettings
from nostall_bench.crypt.volumes import luks_volume, ram_disks
from nostall_bench.result import Record

NO_WORKQUEUE = ("--perf-no_read_workqueue", "--perf-no_write_workqueue")


@dataclass(frozen=True)
class Target:
    variant: str
    device: Path
    volume: str | None


def run(settings: CryptSettings) -> tuple[list[Record], dict[str, str]]:
    """Return the runs in their order, and the reason for each variant that could not run."""
    process.require("bpftrace", "cryptsetup", "dmsetup", "fio", "modprobe")
    targets, skipped = [], {}
    with contextlib.ExitStack() as undo:
        say("crypt: making volumes")
        disks = undo.enter_context(ram_disks(len(settings.variants), settings.disk_mib))
        for variant, disk in zip(settings.variants, disks, strict=True):
            target = _open(variant, disk, settings, undo)
            if refusal := _switch_inline(target):
                skipped[variant] = refusal
            else:
                targets.append(target)
        # A RAM disk allocates a page when it is first written, and reads holes for free.
        _fio(targets, "--rw=write", "--bs=1M")

        runs = []
        for number in range(settings.rounds):
            say(f"crypt: round {number + 1} of {settings.rounds}")
            runs += _measure(targets, settings)
        # Probes slow each request, so the histograms come from runs of their own.
        for target in targets:
            if target.volume:
                say(f"crypt: tracing {target.variant}")
                with trace_latency("crypt.bt") as latency:
                    runs.append(_measure([target], settings)[0] | {"latency": latency})
    return runs, skipped


def _open(variant: str, disk: Path, settings: CryptSettings, undo: contextlib.ExitStack) -> Target:
    if variant == "plain":
        return Target(variant, disk, None)
    flags = NO_WORKQUEUE if variant == "no-workqueue" else ()
    volume = undo.enter_context(luks_volume(disk, settings, *flags))
    return Target(variant, mapper.device_node(volume), volume)


def _switch_inline(target: Target) -> str | None:
    """Give the force-inline variant its table. Return why not, if the kernel refuses."""
    if target.volume and target.variant == "force-inline":
        try:
            table = mapper.read_table(target.volume).inline_with_xtsproxy()
            mapper.replace_table(target.volume, table)
        except process.CommandError as error:
            cause = " ".join(str(error).split())
            return f"needs the dm-crypt patch and the xtsproxy module ({cause})"
    return None


def _fio(targets: Sequence[Target], *options: str) -> list[Record]:
    """Run the targets one after another, in one fio as it is slow to start. A report for each."""
    if not targets:
        return []
    jobs = [(f"--name={each.variant}", f"--filename={each.device}") for each in targets]
    output = process.run(
        *("fio", "--output-format=json", "--allow_file_create=0", "--stonewall"),
        *("--direct=1", "--ioengine=psync", *options),
        *chain.from_iterable(jobs),
    )
    # fio puts its notes ahead of the document.
    report: Record = json.loads(output[output.index("{") :])
    return [report | {"jobs": [job]} for job in report["jobs"]]


def _counters(target: Target) -> Mapping[str, int]:
    if target.variant != "force-inline" or not target.volume:
        return {}
    return mapper.path_counts(target.volume) | mapper.xtsproxy_counts()


def _measure(targets: Sequence[Target], settings: CryptSettings) -> list[Record]:
    before = {target: _counters(target) for target in targets}
    reports = _fio(
        targets,
        *("--rw=readwrite", f"--bs={settings.block_bytes}"),
        *("--time_based", f"--runtime={settings.seconds}"),
    )
    return [
        {
            "variant": target.variant,
            "fio": report,
            "counters": {name: n - before[target][name] for name, n in _counters(target).items()},
            "latency": None,
        }
        for target, report in zip(targets, reports, strict=True)
    ]

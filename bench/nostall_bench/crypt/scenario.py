# SPDX-License-Identifier: GPL-2.0-only
"""Running fio on each variant and collecting its raw figures."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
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
                continue
            # A RAM disk allocates a page when it is first written, and reads holes for free.
            _fio(target.device, "--rw=write", "--bs=1M")
            targets.append(target)

        runs = []
        for number in range(settings.rounds):
            say(f"crypt: round {number + 1} of {settings.rounds}")
            runs += [_measure(target, settings) for target in targets]
        # Probes slow each request, so the histograms come from runs of their own.
        for target in targets:
            if target.volume:
                say(f"crypt: tracing {target.variant}")
                with trace_latency("crypt.bt") as latency:
                    runs.append(_measure(target, settings) | {"latency": latency})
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


def _fio(device: Path, *options: str) -> Record:
    output = process.run(
        *("fio", "--name=nostall", f"--filename={device}", "--allow_file_create=0"),
        *("--direct=1", "--ioengine=psync", "--output-format=json", *options),
    )
    # fio puts its notes ahead of the document.
    report: Record = json.loads(output[output.index("{") :])
    return report


def _counters(target: Target) -> Mapping[str, int]:
    paths = mapper.path_counts(target.volume) if target.volume else {}
    return paths | mapper.xtsproxy_counts()


def _measure(target: Target, settings: CryptSettings) -> Record:
    before = _counters(target)
    report = _fio(
        target.device,
        *("--rw=readwrite", f"--bs={settings.block_bytes}"),
        *("--time_based", f"--runtime={settings.seconds}"),
    )
    return {
        "variant": target.variant,
        "fio": report,
        "counters": {name: count - before[name] for name, count in _counters(target).items()},
        "latency": None,
    }

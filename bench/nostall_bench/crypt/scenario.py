# SPDX-License-Identifier: GPL-2.0-only
"""Running every variant in every cell, and collecting the raw figures."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import cast

from nostall import process, resources
from nostall.crypt import drivers, mapper
from nostall.crypt.table import CryptTable
from nostall.errors import NostallError
from nostall.proc import ram
from nostall.progress import say
from nostall_bench.crypt import cpu, disks, fio, volumes
from nostall_bench.crypt.runs import Run
from nostall_bench.crypt.settings import OURS, READ_ONLY_PATTERNS, Cell, CryptSettings
from nostall_bench.crypt.volumes import Target
from nostall_bench.records import Batches
from nostall_bench.run.latency import trace_latency
from nostall_bench.run.rounds import in_turn

Watcher = Callable[[Target], contextlib.AbstractContextManager[dict[str, object]]]
# fio's memory and its own polling grow with the number of jobs that it is given.
JOBS_IN_ONE_FIO = 128


def run(settings: CryptSettings) -> Batches[Run]:
    probes = ["bpftrace"] if settings.trace or settings.profile else []
    process.require("cryptsetup", "dmsetup", "fio", *probes)
    cells, skipped = settings.cells(len(os.sched_getaffinity(0))), {}
    writable = not settings.device or settings.overwrite
    _check_memory(settings, cells)
    if settings.device:
        disks.check_unused(Path(settings.device), settings.disk_mib)
    if not writable:
        cells = [cell for cell in cells if cell.pattern in READ_ONLY_PATTERNS]
        for pattern in sorted(set(settings.patterns) - set(READ_ONLY_PATTERNS)):
            skipped[pattern] = f"it would write to {settings.device}, which needs --overwrite"
        if not cells:
            raise NostallError(f"each pattern would write to {settings.device}: add --overwrite")

    drivers.load_the_cpus_own()
    first = True
    for name, on_disk in itertools.groupby(cells, lambda cell: cell.disk):
        with _disk(name, settings) as disk:
            if writable:
                fio.fill(disk, settings.disk_mib)
            for sector_bytes, group in itertools.groupby(on_disk, lambda cell: cell.sector_bytes):
                table = volumes.luks_table(disk, settings.disk_mib, sector_bytes)
                with _targets(settings, table, writable, skipped) as targets:
                    plan = _plan(settings, targets, list(group), first)
                    for records in _measure(settings, plan, writable):
                        yield records, skipped
                first = False
    ceiling: list[Run] = []
    try:
        if "plain" in settings.variants:
            speed = cpu.cipher_speed()
            ceiling.append(
                {"kind": "cipher", "encrypt": speed["encrypt"], "decrypt": speed["decrypt"]}
            )
    except NostallError as error:
        skipped["ceiling"] = " ".join(str(error).split())
    yield ceiling, skipped


def _check_memory(settings: CryptSettings, cells: list[Cell]) -> None:
    buffers_mib = max(cell.block_kib * cell.depth * cell.jobs for cell in cells) >> 10
    needed = buffers_mib + (0 if settings.device else settings.disk_mib)
    if needed > ram.total_ram() >> 21:
        raise NostallError(
            f"the scratch disk and fio's buffers would take {needed} MiB, over half of the memory: "
            "lower --disk-mib, --block-kib, --depth or --jobs"
        )


def _disk(name: str, settings: CryptSettings) -> contextlib.AbstractContextManager[Path]:
    if name == "device":
        return contextlib.nullcontext(Path(str(settings.device)).resolve())
    if name == "ram":
        return disks.ram_disk(settings.disk_mib)
    return disks.null_disk(settings.disk_mib, name, completion_nsec=settings.completion_ns)


@contextlib.contextmanager
def _targets(
    settings: CryptSettings, table: CryptTable, writable: bool, skipped: dict[str, str]
) -> Iterator[list[Target]]:
    with contextlib.ExitStack() as undo:
        targets = []
        for variant in settings.variants:
            try:
                targets.append(undo.enter_context(volumes.opened(variant, table, writable)))
            except volumes.UnsupportedError as reason:
                skipped[variant] = str(reason)
        # A volume keeps others from mounting the disk. With none, we must.
        if not any(target.volume for target in targets):
            undo.callback(os.close, disks.open_exclusively(Path(table.device)))
        yield targets


def _counters(target: Target) -> dict[str, int]:
    if target.variant not in OURS or not target.volume:
        return {}
    routes = mapper.xtsproxy_counts() if target.variant == "inline-xtsproxy" else {}
    return mapper.path_counts(target.volume) | routes


@contextlib.contextmanager
def _timed(milliseconds: int, target: Target) -> Iterator[dict[str, object]]:
    before = _counters(target)
    with cpu.busy_cpus(milliseconds) as seen:
        yield seen
    counters = {name: count - before[name] for name, count in _counters(target).items()}
    seen |= {"kind": "timed", "counters": counters}


@contextlib.contextmanager
def _traced(_target: Target) -> Iterator[dict[str, object]]:
    with trace_latency(resources.packaged("nostall_bench.crypt", "requests.bt")) as latency:
        yield {"kind": "traced", "latency": latency}


@contextlib.contextmanager
def _profiled(_target: Target) -> Iterator[dict[str, object]]:
    with cpu.profile() as seen:
        yield seen | {"kind": "profiled"}


def _plan(
    settings: CryptSettings, targets: list[Target], cells: list[Cell], first: bool
) -> list[tuple[Cell, Target, Watcher]]:
    plan: list[tuple[Cell, Target, Watcher]] = [
        (cell, target, partial(_timed, settings.milliseconds))
        for number in range(settings.rounds)
        for cell in cells
        for target in in_turn(targets, number)
    ]
    # Probes slow each request, so they get runs of their own.
    for wanted, watcher in ((settings.trace, _traced), (settings.profile, _profiled)):
        if wanted and first:
            plan += [(cells[0], target, watcher) for target in targets if target.volume]
    return plan


def _measure(
    settings: CryptSettings, plan: Sequence[tuple[Cell, Target, Watcher]], writable: bool
) -> Iterator[list[Run]]:
    step = max(1, JOBS_IN_ONE_FIO // max((cell.jobs for cell, _, _ in plan), default=1))
    for start in range(0, len(plan), step):
        batch = plan[start : start + step]
        say(f"crypt: {batch[0][0].disk} disk, {batch[0][0].sector_bytes}-byte sectors")
        jobs = [
            fio.Job(target.device, cell, settings.milliseconds, partial(watcher, target))
            for cell, target, watcher in batch
        ]
        measured = fio.run(jobs, settings.disk_mib, writable)
        yield [
            # The watcher decides the kind. Each run is checked before it is saved.
            cast(Run, {"variant": target.variant, **cell._asdict(), **figures})
            for (cell, target, _), figures in zip(batch, measured, strict=True)
        ]

# SPDX-License-Identifier: GPL-2.0-only
"""One fio job writes a large file while another reads a small one, on a new ext4 each time."""

import contextlib
import itertools
import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

from nostall import process
from nostall.crypt import drivers, mapper
from nostall.crypt.table import NO_WORKQUEUE, CryptTable
from nostall.errors import NostallError
from nostall.proc import ram
from nostall.progress import say
from nostall_bench.crypt import disks, fio, volumes
from nostall_bench.crypt.tail.settings import BOTH, SLOW_MIB_PER_SECOND, Run, TailSettings
from nostall_bench.records import Batches
from nostall_bench.run import leftovers
from nostall_bench.run.rounds import in_turn

# For the small file, the journal and the rest of ext4.
SPARE_MIB = 32
# null_blk's settings. The slow disk has a SATA disk's queue.
DISKS = {
    "fast": {},
    "slow": {
        "mbps": SLOW_MIB_PER_SECOND,
        "completion_nsec": 100_000,
        "hw_queue_depth": 32,
        "max_sectors": 256,
    },
}
WRITERS = {
    "buffered": "ioengine=psync",
    "direct": "ioengine=libaio\niodepth=32\ndirect=1",
}
JOBS = """\
[global]
thread
disk_util=0
lat_percentiles=1
percentile_list=50:99
[small]
size=4m
rw=randread
direct=1
thinktime=1ms
thinktime_spin=0
time_based
runtime=1h
write_lat_log=small
[bulk]
size={mib}m
rw=write
bs=1m
end_fsync=1
exitall
{writer}
"""


@contextlib.contextmanager
def _ext4(device: Path) -> Iterator[Path]:
    # A lazy start would write in the background.
    extended = "nodiscard,lazy_itable_init=0,lazy_journal_init=0"
    process.run("mkfs.ext4", "-qF", "-b4096", "-N64", "-Jsize=4", f"-E{extended}", device)
    folder = Path(tempfile.mkdtemp(prefix="nostall-"))
    with leftovers.undone_by("rmdir", folder):
        process.run("mount", "--types=ext4", device, folder)
        with leftovers.undone_by("umount", folder):
            yield folder


def _measure(variant: str, table: CryptTable, writer: str, mib: int) -> dict[str, object]:
    if variant == BOTH:
        variant, table = "force-inline", replace(table, options=table.options + NO_WORKQUEUE)
    with volumes.opened(variant, table, writable=True) as target, _ext4(target.device) as folder:
        jobs = JOBS.format(mib=mib, writer=WRITERS[writer])
        process.run("fio", "--output-format=json", "--output=report", "-", stdin=jobs, cwd=folder)
        # fio puts its notes ahead of the document.
        small, bulk = json.loads("{" + (folder / "report").read_text().partition("{\n")[2])["jobs"]
        log = (folder / "small_lat.1.log").read_text().splitlines()
        ends_ms = [int(line.partition(",")[0]) for line in log]
        counters = mapper.path_counts(str(target.volume))
    if not small["read"]["total_ios"]:
        raise NostallError("the bulk writes ended before the first read: run this again")
    waits = small["read"]["lat_ns"]
    return {
        "reads": small["read"]["total_ios"],
        **{f"p{rank}_ns": waits["percentile"][f"{rank:f}"] for rank in (50, 99)},
        "worst_ns": waits["max"],
        "longest_gap_ms": max((b - a for a, b in itertools.pairwise(ends_ms)), default=0),
        "write_ms": bulk["write"]["runtime"],
        "submit_ns": bulk["write"]["slat_ns"]["max"],
        "counters": counters,
    }


def run(settings: TailSettings) -> Batches[Run]:
    process.require("cryptsetup", "dmsetup", "fio", "mkfs.ext4")
    disk_mib, skipped = settings.bulk_mib + SPARE_MIB, dict[str, str]()
    # The disk, the page cache, and dm-crypt's copy of that.
    if 3 * disk_mib > ram.total_ram() >> 20:
        raise NostallError(f"this needs {3 * disk_mib} MiB of memory: use a larger machine")
    drivers.load_the_cpus_own()
    for name in settings.disks:
        with disks.null_disk(disk_mib, "hardirq", **DISKS[name]) as disk:
            fio.fill(disk, disk_mib)
            table = volumes.luks_table(disk, disk_mib, 512)
            for writer in settings.writers:
                for number in range(settings.rounds):
                    for variant in in_turn(settings.variants, number):
                        say(f"crypt: {name} disk, {writer} writes, {variant}")
                        cell = {"variant": variant, "disk": name, "writer": writer}
                        try:
                            figures = _measure(variant, table, writer, settings.bulk_mib)
                        except volumes.UnsupportedError as reason:
                            skipped[variant] = str(reason)
                            yield [], skipped
                        else:
                            yield [cast(Run, cell | figures)], skipped

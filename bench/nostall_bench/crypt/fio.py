# SPDX-License-Identifier: GPL-2.0-only
"""Many runs in one fio, which is slow to start, with a pause before and after each."""

import contextlib
import json
import os
import select
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nostall import process
from nostall.errors import NostallError
from nostall_bench.crypt.settings import Cell

# fio runs these with sh just before and after a job's I/O. Each says that it has arrived, on a
# named pipe, and waits for a line on another.
COMMON = """\
[global]
allow_file_create=0
direct=1
thread
disk_util=0
invalidate=0
group_reporting
time_based
unified_rw_reporting=mixed
lat_percentiles=1
percentile_list=50:99:99.9
exec_prerun=echo >arrived && read _ <start && true
exec_postrun=echo >arrived && read _ <stop && true
"""


@dataclass(frozen=True)
class Job:
    device: Path
    cell: Cell
    milliseconds: int
    # Entered just before the I/O and left just after. What it yields joins the job's figures.
    watch: Callable[[], contextlib.AbstractContextManager[dict[str, object]]]


def fill(device: Path, mib: int) -> None:
    """A RAM disk allocates a page when it is first written, and any disk reads holes for free."""
    process.run(
        *("dd", "if=/dev/zero", f"of={device}", "bs=1M", f"count={mib}"),
        *("oflag=direct", "conv=nocreat,notrunc"),
    )


def _section(number: int, job: Job, mib: int) -> str:
    cell = job.cell
    share = max(mib // cell.jobs, 1)
    return f"""
[run{number}]
stonewall
filename=device{number}
rw={cell.pattern}
bs={cell.block_kib}k
ioengine={"psync" if cell.depth == 1 else "libaio"}
iodepth={cell.depth}
numjobs={cell.jobs}
size={share}m
offset_increment={share if share * cell.jobs <= mib else 0}m
runtime={job.milliseconds}ms
"""


def _figures(report: dict[str, Any]) -> dict[str, object]:
    both = report["mixed"]
    percentiles = both["lat_ns"]["percentile"]
    return {
        "requests": both["total_ios"],
        "bytes": both["io_bytes"],
        "milliseconds": both["runtime"],
        "mean_ns": both["lat_ns"]["mean"],
        **{f"p{rank:g}_ns": percentiles[f"{rank:f}"] for rank in (50, 99, 99.9)},
    }


def _wait_for(count: int, arrived: int, fio: "subprocess.Popen[str]") -> bool:
    while count and fio.poll() is None:
        if select.select([arrived], [], [], 5)[0]:
            count -= len(os.read(arrived, count))
    return not count


def run(jobs: Sequence[Job], mib: int, writable: bool) -> list[dict[str, object]]:
    with contextlib.ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        pipes = {}
        for name in ("arrived", "start", "stop"):
            os.mkfifo(folder / name)
            pipes[name] = os.open(folder / name, os.O_RDWR)
            undo.callback(os.close, pipes[name])
        # To fio, a colon or a dollar sign in a path is syntax.
        for number, job in enumerate(jobs):
            (folder / f"device{number}").symlink_to(job.device)
        sections = (_section(number, job, mib) for number, job in enumerate(jobs))
        (folder / "jobs").write_text(COMMON + "".join(sections))

        log = undo.enter_context((folder / "log").open("w+"))
        command = ["fio", "--output-format=json", "--eta=never", "--alloc-size=65536"]
        command += ["jobs"] if writable else ["--readonly", "jobs"]
        fio = undo.enter_context(
            process.background(*command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        )
        watched = []
        for job in jobs:
            if not _wait_for(job.cell.jobs, pipes["arrived"], fio):
                break
            with job.watch() as seen:
                os.write(pipes["start"], b"\n" * job.cell.jobs)
                _wait_for(job.cell.jobs, pipes["arrived"], fio)
            os.write(pipes["stop"], b"\n" * job.cell.jobs)
            watched.append(seen)
        failed = fio.wait()
        log.seek(0)
        # fio puts its notes ahead of the document.
        notes, _, document = log.read().partition("{\n")

    if failed or len(watched) < len(jobs):
        complaints = [line for line in notes.splitlines() if "Saving output" not in line]
        raise NostallError("fio failed:\n" + "\n".join(complaints[:10]))
    reports = json.loads("{" + document)["jobs"]
    return [_figures(report) | seen for report, seen in zip(reports, watched, strict=True)]

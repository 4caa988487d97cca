# SPDX-License-Identifier: GPL-2.0-only
"""The dm-crypt reports' words for their variants and workloads."""

from nostall_bench.crypt import figures
from nostall_bench.crypt.runs import Run
from nostall_bench.crypt.settings import Cell
from nostall_bench.records import Result
from nostall_bench.words import Term, Words

VARIANTS = {
    "plain": Term("no encryption", "The bare disk."),
    "default": Term("the default", "dm-crypt as cryptsetup sets it up, with all its queues."),
    "same-cpu": Term("same CPU", "With the option same_cpu_crypt, which needs no patch."),
    "submit-from-crypt": Term(
        "unsorted writes", "With the option submit_from_crypt_cpus, which needs no patch."
    ),
    "no-workqueue": Term(
        "upstream's flags",
        "With no_read_workqueue and no_write_workqueue: the best that an unpatched kernel can do.",
    ),
    "force-inline": Term("force_inline", "The patch's mode, which encrypts on the spot."),
    "inline-xtsproxy": Term(
        "force_inline and xtsproxy", "That mode, with the optional cipher module xtsproxy."
    ),
    "inline-and-flags": Term("force_inline and the flags"),
}
PERCENTILES = Term("p50, p99, p99.9", "The time within which that percentage of requests ended.")

WORDS = Words(
    "dm-crypt passes each disk request through up to four queues. This times reads and writes "
    "with each way of skipping them: force_inline is the patch's, and upstream's flags need no "
    "patch. The slower the disk, the smaller any gain.",
    VARIANTS,
    others=(
        Term("ceiling", "The speed if dm-crypt cost nothing but its cipher."),
        PERCENTILES,
        Term("CPU", "The whole machine's CPU time for each request."),
    ),
)

_DISKS = {"ram": "RAM disk", "hardirq": "RAM disk that interrupts", "device": "device"}
_PATTERNS = {
    "read": "reads",
    "write": "writes",
    "readwrite": "reads and writes",
    "randread": "random reads",
    "randwrite": "random writes",
}
# By the counters of `dmsetup status`.
PATHS = {
    "inline": "requests handled on the spot",
    "softirq": "reads decrypted just after the disk's interrupt",
    "workqueue": "requests sent through the queue",
    "no_simd": "requests that found the CPU's vector unit busy",
    "aesni": "sectors given to AES-NI",
    "generic": "sectors given to generic AES",
}


def describe(cell: Cell) -> str:
    jobs = f" from each of {cell.jobs} programs" * (cell.jobs != 1)
    return (
        f"{cell.block_kib} KiB {_PATTERNS.get(cell.pattern, cell.pattern)}, {cell.depth} at a "
        f"time{jobs}, {_DISKS[cell.disk]}, {cell.sector_bytes}-byte sectors"
    )


def cases(result: Result[Run]) -> dict[str, str]:
    return {cell.name: describe(cell) for cell in figures.grid(result)}

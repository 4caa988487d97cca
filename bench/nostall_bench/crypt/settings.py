# SPDX-License-Identifier: GPL-2.0-only
"""What the dm-crypt harness can be asked to run."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

from nostall.crypt.table import NO_WORKQUEUE
from nostall.text import counted
from nostall_bench.harness import Settings
from nostall_bench.schema import ADDED_LATER

# Each variant's table options. plain has no table, and force-inline is switched by message.
VARIANTS: dict[str, tuple[str, ...]] = {
    "plain": (),
    "default": (),
    "same-cpu": ("same_cpu_crypt",),
    "submit-from-crypt": ("submit_from_crypt_cpus",),
    "no-workqueue": NO_WORKQUEUE,
    "force-inline": (),
    "inline-xtsproxy": ("force_inline",),
}
OURS = ("force-inline", "inline-xtsproxy")
SCRATCH_DISKS = ("ram", "hardirq")
DISKS = {"ram": "RAM disk", "hardirq": "hard-interrupt disk", "device": "device"}
PATTERNS = ("read", "write", "readwrite", "randread", "randwrite")
READ_ONLY_PATTERNS = ("read", "randread")
# From this size up, force_inline leaves a request to the workqueue.
BULK_KIB = 128
# And from this size, those of a task that keeps several in flight.
SPREAD_KIB = 16


class Cell(NamedTuple):
    """One workload, on which the variants are compared."""

    disk: str
    sector_bytes: int
    pattern: str
    block_kib: int
    depth: int
    jobs: int

    @property
    def name(self) -> str:
        return (
            f"{DISKS[self.disk]}, {self.sector_bytes}-byte sectors, {self.pattern} "
            f"{self.block_kib} KiB, depth {self.depth}, {counted(self.jobs, 'job')}"
        )


@dataclass(frozen=True)
class CryptSettings(Settings):
    harness: ClassVar[str] = "crypt"
    lab_clock: ClassVar[str] = "wall"
    amounts: ClassVar[Collection[str]] = ("rounds", "variants", "trace", "profile")

    variants: Sequence[str] = tuple(VARIANTS)
    disks: Sequence[str] = SCRATCH_DISKS
    sector_bytes: Sequence[int] = (512, 4096)
    patterns: Sequence[str] = ("read", "write")
    block_kib: Sequence[int] = (4, 16, 64, 128, 1024)
    depths: Sequence[int] = (1, 32)
    jobs: Sequence[int] = (1, 0)  # 0: one for each CPU
    milliseconds: int = 250
    rounds: int = 3
    disk_mib: int = 64
    completion_ns: Annotated[int, ADDED_LATER] = 1000  # how long the hard-interrupt disk takes
    device: str | None = None  # used when `disks` has "device"
    overwrite: bool = False
    trace: bool = False
    profile: bool = False

    @property
    def footprint(self) -> str:
        if not self.device:
            return "makes RAM disks with volumes on them, and loads the CPUs"
        if self.overwrite:
            return f"loads the CPUs and DESTROYS the first {self.disk_mib} MiB of {self.device}"
        return f"loads the CPUs and reads {self.device}"

    def cells(self, cpus: int) -> list[Cell]:
        jobs = dict.fromkeys(count or cpus for count in self.jobs)
        axes = self.disks, self.sector_bytes, self.patterns, self.block_kib, self.depths, jobs
        return [Cell(*values) for values in itertools.product(*axes)]

    def planned_runs(self, cpus: int, skipped: Collection[str]) -> int:
        variants = set(self.variants) - set(skipped)
        probed = len(variants - {"plain"}) * (self.trace + self.profile)
        return len(variants) * len(self.cells(cpus)) * self.rounds + probed + ("plain" in variants)

    @property
    def load_seconds(self) -> int:
        return self.planned_runs(2, ()) * self.milliseconds // 1000 + 1


# The benchmark of "Speeding up Linux disk encryption", with upstream's flags added.
PUBLISHED = CryptSettings(
    variants=("plain", "default", "no-workqueue", *OURS),
    disks=("ram",),
    sector_bytes=(512,),
    patterns=("readwrite",),
    block_kib=(4,),
    depths=(1,),
    jobs=(1,),
    milliseconds=500,
    rounds=9,
    disk_mib=32,
    trace=True,
)

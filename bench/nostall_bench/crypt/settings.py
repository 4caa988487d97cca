# SPDX-License-Identifier: GPL-2.0-only
"""What the dm-crypt harness can be asked to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

VARIANTS = ("plain", "default", "no-workqueue", "force-inline")


@dataclass(frozen=True)
class CryptSettings:
    harness: ClassVar[str] = "crypt"
    lab_clock: ClassVar[str] = "wall"
    footprint: ClassVar[str] = "loads brd, makes RAM disks with volumes on them and loads the CPUs"

    variants: Sequence[str] = VARIANTS
    seconds: int = 1
    rounds: int = 7
    disk_mib: int = 32
    cipher: str = "aes-xts-plain64"
    key_bits: int = 512
    sector_bytes: int = 512
    block_bytes: int = 4096

    @property
    def load_seconds(self) -> int:
        return len(self.variants) * (self.rounds + 1) * self.seconds

# SPDX-License-Identifier: GPL-2.0-only
"""What the cipher harness can be asked to run, and a run of it."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import click

from nostall_bench.cipher import drivers
from nostall_bench.options import Flag
from nostall_bench.run import rounds
from nostall_bench.schema import ADDED_LATER, Positive


class Way(NamedTuple):
    sector_bytes: int
    force_inline: bool
    units: bool


WAYS = {
    "upstream": Way(512, force_inline=False, units=False),
    "sector-loop": Way(512, force_inline=True, units=False),
    "page-call": Way(512, force_inline=True, units=True),
    "floor": Way(4096, force_inline=True, units=True),
}


@dataclass(frozen=True)
class CipherSettings(rounds.RoundSettings):
    harness: ClassVar[str] = "cipher"
    variants: ClassVar[tuple[str, ...]] = tuple(WAYS)

    rounds: Annotated[int, Flag(click.IntRange(1, 1000), "Runs of each way.")] = 41
    milliseconds: Annotated[
        int, Flag(click.IntRange(1, 10_000), "Of encrypting in each run, and of decrypting.")
    ] = 20
    driver: Annotated[
        str,
        Flag(click.Choice([drivers.BEST, *drivers.NEEDS]), "The best is the kernel's own choice."),
        ADDED_LATER,
    ] = drivers.BEST


class Run(rounds.RoundRun):
    linux: str
    driver: str
    # For 4096 bytes.
    encrypt_ns: Positive
    decrypt_ns: Positive

# SPDX-License-Identifier: GPL-2.0-only
"""Can the verdicts be trusted?

`nostall vm run [--clock C] -- python -m nostall_bench.crypt.selfcheck`

On the wall clock it compares dm-crypt with itself, and should find nothing. On the instruction
clock it makes the disk a tenth slower, and should find that.
"""

from collections.abc import Sequence
from dataclasses import replace

import click

from nostall import process
from nostall.errors import NostallError
from nostall.lab.vm.initramfs import inside_lab
from nostall.measurement import environment
from nostall.units import show_number
from nostall_bench.crypt import figures
from nostall_bench.crypt.settings import PUBLISHED, CryptSettings
from nostall_bench.report import comparison
from nostall_bench.report.comparison import Comparison
from nostall_bench.run import measuring
from nostall_bench.series import Series

ROUNDS = 9
COMPARISONS = 20
ONE_VARIANT = replace(PUBLISHED, variants=("no-workqueue",), milliseconds=100, trace=False)


def _measure(settings: CryptSettings) -> Series:
    (found,) = figures.series(measuring.measure(settings))
    return found


def _against_itself() -> None:
    whole = _measure(replace(ONE_VARIANT, rounds=2 * ROUNDS * COMPARISONS))
    size = 2 * ROUNDS
    batches = [whole.values[start : start + size] for start in range(0, len(whole.values), size)]

    def compared(old: Sequence[float], new: Sequence[float], took_turns: bool) -> Comparison:
        sides = replace(whole, values=old), replace(whole, values=new)
        return comparison.compare(*sides, instructions=False, took_turns=took_turns)

    in_turn = [compared(batch[::2], batch[1::2], True) for batch in batches]
    apart = [compared(batch[:ROUNDS], batch[ROUNDS:], False) for batch in batches]
    click.echo(f"Taking turns, as in one result: {comparison.tally(in_turn)}")
    click.echo(f"One after the other, as for `nostall compare`: {comparison.tally(apart)}")


def _against_a_slower_disk() -> None:
    settings = replace(ONE_VARIANT, disks=("hardirq",), rounds=1)
    old = _measure(settings)
    request_ns = settings.block_kib[0] * 1024 / old.values[0] * 1000
    slower = replace(settings, completion_ns=settings.completion_ns + round(request_ns / 9))
    for title, new in (("The same again", settings), ("A tenth slower", slower)):
        found = comparison.compare(old, _measure(new), instructions=True, took_turns=False)
        click.echo(f"{title}: {show_number(found.ratio.median)}x, {found.verdict}")


def main() -> None:
    if not inside_lab():
        raise NostallError("this makes RAM disks: run it under `nostall vm run`")
    if environment.describe()["clock"] == "instructions":
        _against_a_slower_disk()
    else:
        _against_itself()


if __name__ == "__main__":
    process.run_program(main)

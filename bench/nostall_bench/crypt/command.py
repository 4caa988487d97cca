# SPDX-License-Identifier: GPL-2.0-only
"""The options of `nostall bench crypt`, and the settings that they give."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import click

from nostall.errors import NostallError
from nostall_bench.crypt.settings import PATTERNS, PUBLISHED, SCRATCH_DISKS, VARIANTS, CryptSettings
from nostall_bench.crypt.tail.settings import TailSettings

# A real disk has a cache to outrun, and the instruction clock needs no repeats.
ON_A_DEVICE = {"disks": ("device",), "disk_mib": 1024, "milliseconds": 1000}
ON_THE_INSTRUCTION_CLOCK = {"rounds": 1, "milliseconds": 100}


def axis(flag: str, field: str, kind: click.ParamType, text: str) -> Callable[..., Any]:
    default = ", ".join(map(str, getattr(CryptSettings, field)))
    return click.option(flag, field, type=kind, multiple=True, help=f"{text} [default: {default}]")


def _check(settings: CryptSettings, chosen: dict[str, Any], vm: bool) -> None:
    if settings.device and (vm or "disks" in chosen):
        raise NostallError(
            "--device replaces the scratch disks and the guest: drop --disk and --vm"
        )
    if settings.overwrite and not settings.device:
        raise NostallError("--overwrite allows writes to a real disk: name it with --device")
    if odd := [kib for kib in settings.block_kib if kib % 4]:
        raise NostallError(f"--block-kib {odd[0]} is not whole 4096-byte sectors: use 4, 8, 12...")


@click.command()
@axis("--variant", "variants", click.Choice(list(VARIANTS)), "What to compare.")
@axis("--disk", "disks", click.Choice(SCRATCH_DISKS), "brd, or null_blk with hard interrupts.")
@axis("--sector-bytes", "sector_bytes", click.Choice(["512", "4096"]), "Encryption sector size.")
@axis("--pattern", "patterns", click.Choice(PATTERNS), "fio's rw.")
@axis("--block-kib", "block_kib", click.IntRange(4, 1024), "Request size.")
@axis("--depth", "depths", click.IntRange(1, 256), "Requests in flight for each job.")
@axis("--jobs", "jobs", click.IntRange(0, 1024), "0 is one for each CPU.")
@click.option("--published", is_flag=True, help="Start from the demo's one case, not from all.")
@click.option(
    "--milliseconds",
    type=click.IntRange(10, 600_000),
    help="Of each run.  [default: 250; 100 on the instruction clock; 1000 on a device]",
)
@click.option(
    "--rounds",
    type=click.IntRange(1, 100),
    help="Runs of each variant in each case.  [default: 3; 1 on the instruction clock]",
)
@click.option(
    "--disk-mib",
    type=click.IntRange(1, 1 << 30),
    help="How much of the disk to use.  [default: 64; 1024 on a device]",
)
@click.option("--device", metavar="PATH", help="An unused, empty block device to read instead.")
@click.option("--overwrite", is_flag=True, help="Write to --device too, destroying what is there.")
@click.option("--trace", is_flag=True, help="Add a latency histogram of the first case.")
@click.option("--profile", is_flag=True, help="Add a CPU profile of the first case.")
@click.option(
    "--tail", is_flag=True, help="Instead, time small reads from ext4 beside bulk writes."
)
@click.pass_context
def crypt(
    context: click.Context, /, published: bool, tail: bool = False, **rest: Any
) -> CryptSettings | TailSettings:
    """fio on dm-crypt with each way of queueing. Repeat an option to choose several values."""
    given = {field.name: rest.get(field.name) for field in fields(CryptSettings)}
    if tail:
        rounds = given.pop("rounds") or TailSettings.rounds
        if published or any(value not in (None, (), False) for value in given.values()):
            raise NostallError(
                "--tail has a fixed workload: leave out all that changes it but --rounds"
            )
        return TailSettings(rounds=rounds)
    given["sector_bytes"] = tuple(map(int, rest["sector_bytes"]))
    if given["device"] == "":
        raise NostallError("--device is empty: name a block device, or leave the option out")
    chosen = {
        name: tuple(dict.fromkeys(value)) if isinstance(value, tuple) else value
        for name, value in given.items()
        if value
    }
    defaults: dict[str, Any] = ON_A_DEVICE if "device" in chosen else {}
    if context.params["clock"] == "instructions":
        defaults = defaults | ON_THE_INSTRUCTION_CLOCK
    settings = replace(PUBLISHED if published else CryptSettings(), **defaults | chosen)
    _check(settings, chosen, context.params["vm"])
    return settings

# SPDX-License-Identifier: GPL-2.0-only
"""How long a summary of many hosts takes: `python -m nostall_bench.sysctl.fleet`."""

import json
import random
import resource
import statistics
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE, run

import click

from nostall.sysctl import keys
from nostall.sysctl.audit import auditing
from nostall.sysctl.files.root import Root
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names, values

SUMMARY = (str(Path(sys.executable).with_name("nostall")), "sysctl", "summary")
KEYS, ROLES = 100, 10


def write_audits(folder: Path, hosts: int) -> None:
    """Real audits of a few made-up roles. One host in ten then gets an odd value."""
    rng = random.Random(1)
    numbers = {
        names.dotted(path): key.default
        for path, key in keys.table(keys.ASSUMED).items()
        if key.default and key.type in values.NUMBER_TYPES and "*" not in path
    }
    lines = [f"{name} = {value}" for name, value in list(numbers.items())[:KEYS]]
    (image := folder / "image/etc/sysctl.d").mkdir(parents=True)
    roles = []
    for _ in range(ROLES):
        (image / "a.conf").write_text("\n".join([*lines, *(f"{x}K" for x in rng.sample(lines, 3))]))
        roles.append(auditing.audit(Target(Root(folder / "image"), "6.12")).as_json())
    for number in range(hosts):
        document = rng.choice(roles) | {"host": f"host{number}"}
        if number % 10 == 0:
            odd = {rng.choice(list(document["settings"])): {"next_boot": str(number)}}
            document["settings"] = document["settings"] | odd
        (folder / f"{number}.json").write_text(json.dumps(document, indent=2))


def cpu_seconds(folder: Path, hosts: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = run([*SUMMARY, folder], stdout=PIPE, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if f"\n{hosts} hosts: " not in printed:
        raise click.ClickException(f"the summary did not read {hosts} hosts")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@click.command()
@click.option("--hosts", type=click.IntRange(2), default=1000, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True)
def main(hosts: int, runs: int) -> None:
    """Time `nostall sysctl summary`, by the CPU time of its process."""
    with tempfile.TemporaryDirectory() as scratch:
        write_audits(folder := Path(scratch), hosts)
        size = sum(file.stat().st_size for file in folder.glob("*.json"))
        times = [cpu_seconds(folder, hosts) for _ in range(runs)]
    click.echo(
        f"{hosts} hosts of {KEYS} keys, {size / 1e6:.0f} MB: {statistics.median(times):.2f} s of "
        f"CPU time ({min(times):.2f} to {max(times):.2f})"
    )


if __name__ == "__main__":
    main()

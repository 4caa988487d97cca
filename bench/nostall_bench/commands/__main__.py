# SPDX-License-Identifier: GPL-2.0-only
"""`python -m nostall_bench.commands --help`"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from nostall import process
from nostall.errors import NostallError
from nostall.lab.vm.initramfs import inside_lab
from nostall_bench.commands import cases

_NOT_OFFERED = re.compile(r"No such command|not in nostall\.pyz")


class Cost(NamedTuple):
    seconds: float
    kib: int


def cost(program: str, run: cases.Run, scratch: Path) -> Cost | None:
    """On a fresh copy of the input. None if the program has no such command."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        shutil.copytree(scratch / "input", folder, dirs_exist_ok=True)
        # A process's peak memory begins at its parent's, so a small one stands between.
        timed = "time", "--quiet", "--format=%M", f"--output={scratch / 'peak'}"
        with subprocess.Popen(
            [*timed, *shlex.split(f"{program} {run.words}")],
            cwd=folder,
            env=os.environ | {"NOSTALL_CACHE": f"{scratch}/cache", "PYTHONDONTWRITEBYTECODE": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as child:
            output = child.stdout.read() if child.stdout else ""
            _, status, usage = os.wait4(child.pid, 0)
    if _NOT_OFFERED.search(output):
        return None
    if os.waitstatus_to_exitcode(status) not in (0, 1) or not re.search(run.proof, output):
        raise NostallError(f"`{program} {run.words}` did not do its job:\n{output[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, int((scratch / "peak").read_text()))


def cells(programs: Sequence[str], run: cases.Run, scratch: Path, runs: int) -> list[str]:
    """The programs take turns, so that a drift of the machine favours none."""
    rounds = [[cost(program, run, scratch) for program in programs] for _ in range(runs)]
    least = (min(filter(None, costs), default=None) for costs in zip(*rounds, strict=True))
    return [f"{it.seconds * 1e3:.0f} ms, {it.kib / 1024:.0f} MiB" if it else "-" for it in least]


@click.command()
@click.argument("programs", nargs=-1, required=True)
@click.option("--only", multiple=True, metavar="COMMAND", help="Such as 'sysctl fix'.")
@click.option("--times", type=click.IntRange(1), multiple=True, default=(1, 10), show_default=True)
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="Also time `kernel package --dry-run` with this configuration of Linux 6.12.",
)
def main(
    programs: Sequence[str],
    only: Sequence[str],
    times: Sequence[int],
    runs: int,
    config: Sequence[Path],
) -> None:
    """Print the least CPU time of each command, and its peak memory, from each of PROGRAMS.

    A program is a line such as '/usr/bin/python3 /srv/nostall.pyz', with whole paths. The inputs
    are TIMES the usual size. Under `nostall vm run`, it times the commands that need sockets,
    namespaces or sysctls of their own. Run it in a clone.
    """
    process.require("time")
    sized = cases.IN_A_GUEST if inside_lab() else cases.ON_FILES
    rows = [] if inside_lab() else [(name, case, 1) for name, case in cases.ON_THIS_HOST.items()]
    rows += [(name, case, size) for size in sorted(times) for name, case in sized.items()]
    rows += [("kernel package", cases.package(file), 1) for file in config]
    if unknown := set(only) - {name for name, _, _ in rows}:
        raise click.UsageError(f"nothing here times {', '.join(unknown)}: leave out --only.")
    click.echo(f"| Command | Input | {' | '.join(programs)} |\n{'|---' * (len(programs) + 2)}|")
    with tempfile.TemporaryDirectory() as folder:
        scratch, warm = Path(folder), set()
        for name, case, size in (row for row in rows if not only or row[0] in only):
            (scratch / "input").mkdir()
            with case(scratch / "input", size) as run:
                if name not in warm:
                    cells(programs, run, scratch, 1)
                    warm.add(name)
                found = cells(programs, run, scratch, runs)
            click.echo(f"| `{name}` | {run.size} | {' | '.join(found)} |")
            shutil.rmtree(scratch / "input")


def of_this_copy(*commands: str) -> None:
    """Only those rows, from the nostall that is installed beside us."""
    program = shlex.join([sys.executable, "-m", "nostall"])
    words = [program, *(f"--only={command}" for command in commands), *sys.argv[1:]]
    process.run_program(lambda: main(words))


if __name__ == "__main__":
    process.run_program(main)

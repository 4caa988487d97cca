# SPDX-License-Identifier: GPL-2.0-only
"""How much CPU time audit and fix take: `python -m nostall_bench.sysctl.speed`."""

import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from nostall.sysctl.files import profiles
from nostall.sysctl.files.root import MAX_FILE_BYTES

AUDIT = (str(Path(sys.executable).with_name("nostall")), "sysctl", "audit")
BASELINE = (sys.executable, "-c", "import click")
SIZES = (2_500, 25_000)
FIX_SIZES = (80, 800, 8_000)
KINDS: dict[str, Callable[[int], str]] = {
    "one key, overridden": lambda n: f"net.core.somaxconn = {n}",
    "distinct unknown keys": lambda n: f"net.ipv4.tcp_key{n} = 1",
    "distinct patterns": lambda n: f"net.ipv4.conf.*.key{n} = 1",
    "distinct interfaces": lambda n: f"net.ipv4.conf.eth{n}.send_redirects = 0",
}


def _repairable(number: int) -> str:
    forms = ("{}: 1", "sysctl -w {}=1", '{} = "1"', "{} = 1 # why", "{} = 1")
    return forms[number % len(forms)].format(f"net.ipv4.conf.eth{number}.log_martians")


def _spent() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def seconds(command: Sequence[str]) -> float:
    start = _spent()
    status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
    if status > 1:
        raise click.ClickException(f"{command} failed with status {status}")
    return _spent() - start


def against_baseline(label: str, command: Sequence[str], runs: int) -> None:
    # The first pair warms the caches. The two alternate, so that drift affects both.
    pairs = [(seconds(BASELINE), seconds(command)) for _ in range(runs + 1)][1:]
    base, ours = (statistics.median(times) for times in zip(*pairs, strict=True))
    click.echo(f"{label}: {ours * 1e3:.0f} ms, {ours / base:.2f} x {base * 1e3:.0f} ms")


@click.command()
@click.option("--runs", type=click.IntRange(1), default=21, show_default=True)
def main(runs: int) -> None:
    """Time audit against `python -c 'import click'`, and audit and fix on large files."""
    against_baseline("this host", AUDIT, runs)
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "etc/sysctl.d")).mkdir(parents=True)
        of_image = (*AUDIT, "--root", root)
        for profile in map(profiles.file_of, profiles.FILE_NAMES):
            (folder / profile.name).write_bytes(profile.read_bytes())
        against_baseline("an image with every profile", of_image, runs)

        large = folder / "large.conf"
        large.write_bytes(b"#" * (MAX_FILE_BYTES + 1))
        against_baseline("and a file above 16 MiB", of_image, runs)
        for kind, line in KINDS.items():
            times = []
            for size in SIZES:
                large.write_text("".join(f"{line(n)}\n" for n in range(size)))
                times.append(f"{size:,} lines {seconds(of_image):.2f} s")
            click.echo(f"{kind}: {', '.join(times)}")
        for size in FIX_SIZES:
            large.write_text("".join(f"{_repairable(n)}\n" for n in range(size)))
            taken = seconds((*AUDIT[:-1], "fix", "--dry-run", "--root", root))
            click.echo(f"fix, {size:,} lines of which four in five are faulty: {taken:.2f} s")


if __name__ == "__main__":
    main()

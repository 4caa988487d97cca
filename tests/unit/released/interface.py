# SPDX-License-Identifier: GPL-2.0-only
"""What programs rely on, as the nostall on Python's path offers it.

At a release, record it here: `python interface.py >VERSION.json`.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from nostall.cli.main import nostall

HOST = "--kernel 6.12 --ram 64GiB"
BAD = "net.ipv4.tcp_tw_recycle = 1\nvm.swappiness = 10\nvm.swappiness = 20 # why\n"
FILES = {
    "good.conf": "vm.swappiness = 10\n",
    "bad.conf": BAD,
    "gone.conf": "net.ipv4.tcp_tw_recycle = 1\n",
    "waivers.toml": (
        'format_version = 1\n\n[[waiver]]\ncode = "removed-key"\nkey = "net.ipv4.tcp_tw_recycle"\n'
        'value = "1"\nreason = "for older hosts"\nexpires = 2999-12-31\n'
    ),
    "image/etc/os-release": "ID=debian\n",
    "image/etc/sysctl.d/50-mine.conf": BAD,
    "linux/Makefile": "VERSION = 6\nPATCHLEVEL = 12\nSUBLEVEL = 1\n",
    "newer.json": '{"format_version": 999}',
}
# In this order. What each prints is saved as `last.out`.
RUNS = (
    f"sysctl check good.conf {HOST} --json",
    f"sysctl check bad.conf {HOST} --all --json",
    f"sysctl check gone.conf {HOST} --waivers waivers.toml --json",
    f"sysctl check absent.conf {HOST}",
    f"sysctl audit --root image {HOST} --all --json",
    "sysctl summary last.out --json",
    f"sysctl size --rtt 100ms --rate 1Gbit {HOST} --json",
    f"sysctl size --connections 100000 {HOST} --json",
    "sysctl size --rtt 300ms --rate 10Gbit --flows 1000 --kernel 6.12 --ram 1GiB",
    f"sysctl size --rtt 100 --rate 1Gbit {HOST}",
    "sysctl export tuned good.conf",
    "sysctl apply bad.conf --root image",
    "sysctl apply http2-priority --root image",
    "sysctl undo --root image",
    f"sysctl fix gone.conf {HOST} --dry-run",
    "kernel patch linux --check",
    "kernel patch image",
    "report result.json",
    "report newer.json",
    "compare result.json result.json",
)


def commands(command=nostall, words="nostall"):
    """Each command's flags, and each value that an option or an argument lets one choose."""
    offered = set()
    for parameter in command.params:
        flags = [flag for flag in parameter.opts + parameter.secondary_opts if flag[0] == "-"]
        choices = getattr(parameter.type, "choices", ())
        offered |= {*flags, *(" ".join([*flags[:1], str(choice)]) for choice in choices)}
    found = {words: sorted(offered)}
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            found |= commands(command.get_command(None, name), f"{words} {name}")
    return found


def fields(value, path=""):
    """Each path in a JSON document, and the kind of each value but null."""
    if isinstance(value, dict):
        return {path}.union(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(fields(item, f"{path}[]") for item in value))
    kinds = {bool: "boolean", int: "number", float: "number", str: "text"}
    # A live value is the machine's, and null where that has no say.
    return (
        {path}
        if value is None or path.endswith(".live")
        else {path, f"{path}: {kinds[type(value)]}"}
    )


def outcomes(folder):
    """The exit status and the JSON fields of each run that this release knows."""
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    result = Path(__file__).parents[1] / "results/priority-format-1.json"
    shutil.copy(result, folder / "result.json")
    found = {}
    for run in RUNS:
        command = sys.executable, "-m", "nostall", *run.split()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        (folder / "last.out").write_text(done.stdout)
        if "Error: No such" not in done.stderr:
            printed = fields(json.loads(done.stdout)) if "--json" in run else ()
            found[run] = [f"exit status {done.returncode}", *sorted(filter(None, printed))]
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        recorded = commands() | outcomes(Path(scratch))
    lines = (f"{json.dumps(name)}: {json.dumps(offered)}" for name, offered in recorded.items())
    print("{", ",\n".join(lines), "}", sep="\n")

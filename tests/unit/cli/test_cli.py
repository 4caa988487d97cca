# SPDX-License-Identifier: GPL-2.0-only
"""The help, and that bad input is refused before anything is built or changed."""

import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from nostall.cli.main import COMMANDS, nostall


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("kernel build --series 5.4", "choose 5.10 or 6.1 or 6.12 or 7.3"),
        ("kernel build --source /no/such/tree", "does not exist"),
        ("kernel build --source .", "not Linux source"),
        ("vm run --clock instructions --cpus 2 true", "has one CPU"),
        ("kernel patch .", "not Linux source"),
        ("vm run", "Missing argument"),
        ("bench tcp --vm --rtt-ms nan", "not a number"),
        ("bench tcp --vm --cycles 0", "not in the range"),
        ("bench tcp --vm --limit -1", "not in the range"),
        ("bench tcp --clock instructions", "add --vm"),
        ("bench crypt --vm --out /proc/nowhere/x.json", "change --out"),
        ("bench crypt", "add --vm"),
        ("bench crypt --vm --device /dev/null", "drop --disk and --vm"),
        ("bench crypt --vm --overwrite", "name it with --device"),
        ("bench crypt --vm --block-kib 6", "not whole 4096-byte sectors"),
        ("bench crypt --vm --tail --depth 4", "--tail has a fixed workload"),
        ("bench connect", "add --vm"),
        ("bench sendbuf --vm --rounds 0", "not in the range"),
        ("kernel build --flavour debian --series 7.3", "choose 6.1 or 6.12"),
        ("trace collapse --duration 0", "not in the range"),
        ("compare old.json new.json", "does not exist"),
        ("flows --peer example.org", "not an address or a network"),
        ("flows --duration nan", "not a number"),
        ("flows --port 0", "not in the range"),
        ("doctor --duration 0", "not in the range"),
        ("crypt inline data maybe", "not one of"),
    ],
)
def test_bad_input_exits_2_with_the_cause(arguments, complaint, tmp_path, cache):
    workdir = tmp_path / "empty"
    workdir.mkdir()
    done = subprocess.run(
        [sys.executable, "-m", "nostall", *arguments.split()],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        cwd=workdir,
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(workdir.iterdir())
    assert not (cache / "sources").exists()


def help_of(*words):
    return CliRunner().invoke(nostall, [*words, "--help"], terminal_width=60).output


def test_help_leads_with_the_server_and_ends_with_the_lab():
    listed = re.findall(r"(?m)^(?:  (\w+)  |(\w.*):$)", help_of().partition("and exit.\n\n")[2])
    words = [command or heading for command, heading in listed]
    assert words[:2] == ["On a server", "doctor"]
    assert words.index("sysctl") < words.index("Benchmarks") < words.index("bench")
    assert words[-3:] == ["The lab, for trying and maintaining the patches", "demo", "vm"]
    assert set(COMMANDS) <= set(words)


@pytest.mark.parametrize("group", ["", "bench", "crypt", "kernel", "sysctl", "trace", "vm"])
def test_help_cuts_no_description_off(group):
    command = nostall.get_command(None, group) or nostall
    shown = "".join(help_of(*group.split()).split())
    for name in command.list_commands(None):
        first_line = command.get_command(None, name).help.strip().splitlines()[0]
        assert "".join((name + first_line).split()) in shown

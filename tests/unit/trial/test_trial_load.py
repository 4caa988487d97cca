# SPDX-License-Identifier: GPL-2.0-only
"""Running a real command and reading its figure. The change is a file, and never a sysctl."""

import contextlib
import os
import re
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from nostall.cli import trial as command_line
from nostall.errors import NostallError
from nostall.trial.figures import FigureReader
from nostall.trial.keeper import keeping
from nostall.trial.load import Finished, Load, RunError


class InAFile:
    def __init__(self, file):
        self.file = file

    def begin(self):
        self.file.touch()

    def switch(self, on):
        self.file.write_text(f"{on} {os.getpid()}")

    def end(self):
        self.file.unlink(missing_ok=True)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUDO_UID", raising=False)

    def run(script, timeout=60, reads_output=True):
        load = Load(["sh", "-c", script], reads_output=reads_output)
        with keeping(InAFile(tmp_path / "change")) as keeper:
            keeper.switch(True)
            return load.run(keeper, timeout, lambda: None)

    yield run
    assert not (tmp_path / "change").exists()


def has_ended(pid):
    for _ in range(600):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z":
                time.sleep(0.1)
                continue
        return True
    return False


def test_both_outputs_are_read_and_a_flood_keeps_its_end(shell):
    done = shell("head -c 9000000 /dev/zero; cut -c1-4 change; printf '\\377' >&2")
    assert done.output.endswith("\0True\n\udcff")
    assert len(done.output) < 3_000_000


def test_a_child_that_is_left_behind_neither_holds_up_the_run_nor_outlives_it(shell):
    assert has_ended(int(shell("sleep 600 & echo $!").output))


def test_a_command_that_hangs_is_ended_though_it_ignores_sigterm(shell):
    with pytest.raises(RunError, match=r"still ran after 2 s.*--timeout"):
        shell("trap '' TERM; echo $$ >pid; exec sleep 600", timeout=2)
    pid = int(Path("pid").read_text())
    assert has_ended(pid)


def test_a_failure_shows_its_last_words_as_text(shell):
    with pytest.raises(RunError, match=r"(?s)exited with 3\..*ended:\n  oh \\x1b\[2J$"):
        shell("echo data; printf 'oh \\033[2J' >&2; exit 3", reads_output=False)


def test_a_missing_program_is_named(tmp_path):
    with keeping(InAFile(tmp_path / "change")) as keeper, pytest.raises(RunError, match=r"`\./no`"):
        Load(["./no"], reads_output=False).run(keeper, 60, lambda: None)


def test_if_the_keeper_is_killed_its_caller_undoes_the_change(shell):
    shell("kill -9 $(cut -d' ' -f2 change)")
    assert not Path("change").exists()


def test_a_refused_switch_reaches_the_caller(tmp_path):
    change = InAFile(tmp_path / "absent/change")
    with pytest.raises(NostallError, match="No such file"), keeping(change) as keeper:
        keeper.switch(True)


def figures(pattern, *outputs):
    reader = FigureReader(re.compile(pattern))
    return [reader.of(Finished(1, output)) for output in outputs]


def test_the_last_match_counts_and_its_first_group():
    assert figures(r"tps = ([0-9.]+)", "tps = 1\ntps = 2.5 (without)") == [2.5]
    assert figures(r"\d+", "1 error", "0 errors") == [1, 0]


@pytest.mark.parametrize(
    ("pattern", "outputs", "complaint"),
    [
        (r"tps = (\S+)", ["other"], "nothing that matches --figure"),
        *(
            (r"tps = (\S+)", [f"tps = {bad}"], "not a number")
            for bad in ("-1", "nan", "inf", "1,5")
        ),
        (r"IOPS=([0-9.]+)", ["IOPS=9876, BW", "IOPS=12.3k, BW"], "`12.3k` .* at first `9876`"),
        (r", ([0-9.]+) \w+/s", ["1 s, 980 MB/s", "1 s, 1.1 GB/s"], "in another unit"),
    ],
)
def test_what_is_not_a_comparable_number_is_refused(pattern, outputs, complaint):
    with pytest.raises(RunError, match=complaint):
        figures(pattern, *outputs)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("vm.swappiness=1 true", "Name the load after --"),
        ("-- true", "either sysctls or --inline"),
        ("--inline a vm.swappiness=1 -- true", "either sysctls or --inline"),
        ("vm.swappiness=1 --higher-is-better -- true", "add --figure"),
        ("vm.swappiness=1 --figure ( -- true", "regular expression"),
        ("vm.swappiness=1 --rounds 5 -- true", "6<=x"),
    ],
)
def test_bad_usage_is_refused_before_anything_changes(monkeypatch, words, complaint):
    monkeypatch.setattr(command_line.history, "sole_writer", lambda *_: pytest.fail("it went on"))
    done = CliRunner().invoke(command_line.trial, words.split())
    assert (done.exit_code, complaint in done.output) == (2, True), done.output

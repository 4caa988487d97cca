# SPDX-License-Identifier: GPL-2.0-only
"""Every command that reads a user's file takes it from a pipe too."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from path_arguments import INPUTS
from sysctl_image import ETC, as_json, nostall, plant

RESULT = Path(__file__).parents[1] / "results" / "priority-format-1.json"
# Each command, with {} for the path, and words that only the file's contents can explain.
SYSCTL_READERS = {
    "sysctl check {} --all": "vm.swappiness",
    "sysctl apply {} --root image --dry-run": "+vm.swappiness = 17",
    "sysctl export tuned {}": "vm.swappiness=17",
}
RESULT_READERS = {
    "report files": "report {}",
    "compare old": "compare {} result.json",
    "compare new": "compare result.json {}",
}
WAIVER_READERS = {
    "sysctl check": ("old.conf", "1 waived"),
    "sysctl apply": ("old.conf --root image --dry-run", "Kept"),
    "sysctl audit": ("--root image", "stale-waiver"),
    "sysctl fix": ("old.conf --dry-run", "Nothing to change"),
    "metrics": ("", 'state="stale"} 1'),
    "doctor": ("--duration 1 --json || [ $? = 1 ]", "waiver"),
}
WAIVER = """format_version = 1
waiver = [{code = "removed-key", key = "net.ipv4.tcp_abc", value = "17", reason = "Kept"}]
"""
READERS = [
    *(
        (f"{command} --waivers {{}} {rest}", "waivers.toml", words)
        for command, (rest, words) in WAIVER_READERS.items()
    ),
    *((command, "mine.conf", words) for command, words in SYSCTL_READERS.items()),
    *((command, "result.json", "6.12.122") for command in RESULT_READERS.values()),
]


@pytest.fixture
def shell(tmp_path):
    plant(tmp_path, {"mine.conf": "vm.swappiness = 17\n", "image/etc/os-release": ""})
    plant(tmp_path, {"old.conf": "net.ipv4.tcp_abc = 17\n", "waivers.toml": WAIVER})
    shutil.copy(RESULT, tmp_path / "result.json")

    def run(script):
        command = ["bash", "-c", f'nostall() {{ "$0" -m nostall "$@"; }}; {script}', sys.executable]
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=tmp_path
        )

    return run


def test_every_reader_is_listed_here():
    waiver_readers = (f"{command} --waivers" for command in WAIVER_READERS)
    elsewhere = ["kernel package --config"]  # it takes a kernel's source: see tests/unit/installer
    assert sorted([*RESULT_READERS, *waiver_readers, *elsewhere]) == sorted(INPUTS)


@pytest.mark.parametrize("command", ["check -", "apply /dev/stdin --root image --force"])
def test_standard_input_is_not_read_twice(shell, command):
    done = shell(f"nostall sysctl {command} --waivers - <waivers.toml")
    assert (done.returncode, "only once" in done.stderr) == (2, True)


@pytest.mark.parametrize(("command", "file", "words"), READERS, ids=[each[0] for each in READERS])
@pytest.mark.parametrize(
    ("before", "path"),
    [
        ("cat {file} |", "-"),
        ("", "<(cat {file})"),
        ("mkfifo fifo; timeout 60 cp {file} fifo >&- 2>&- &", "fifo"),
        ("cp {file} ./-;", "./-"),
    ],
    ids=["standard input", "substitution", "FIFO", "a file named -"],
)
def test_it_reads(shell, command, file, words, before, path):
    done = shell(f"{before} nostall {command.format(path)}".format(file=file))
    assert done.returncode == 0, done.stderr
    assert words in done.stdout


@pytest.mark.parametrize("command", [each[0] for each in READERS])
def test_a_pipe_without_end_is_refused(shell, command):
    done = shell(f"yes | nostall {command.format('-')}")
    assert done.returncode in (1, 2)
    assert "MiB" in done.stdout + done.stderr


@pytest.mark.parametrize("command", SYSCTL_READERS)
class TestSysctlFiles:
    def test_a_folder_means_its_conf_files(self, shell, command, tmp_path):
        passed_over = dict.fromkeys(["README", ".hidden.conf", "below/a.conf"], "junk\n")
        plant(tmp_path / "folder", {"a.conf": "-> ../mine.conf", **passed_over})
        done = shell(f"nostall {command.format('folder')}")
        assert done.returncode == 0
        assert SYSCTL_READERS[command] in done.stdout

    @pytest.mark.parametrize(
        ("path", "complaint"),
        [
            ("''", "the path '' is empty"),
            ("loop", "cannot read loop, as its links form a loop"),
            ("image", "cannot read image, as it is a folder with no *.conf file"),
            (r"$'a\e[2J\nb'", r"cannot read a\x1b[2J\nb, as its links form a loop"),
        ],
    )
    def test_a_bad_path_gives_status_2(self, shell, command, tmp_path, path, complaint):
        plant(tmp_path, {"loop": "-> loop", "a\x1b[2J\nb": "-> loop"})
        done = shell(f"nostall {command.format(path)}")
        assert (done.returncode, done.stdout) == (2, "")
        assert complaint in done.stderr


def test_a_fifo_in_a_folder_is_a_finding_and_is_not_waited_for(tmp_path):
    os.mkfifo(plant(tmp_path, {"b.conf": "vm.swappiness = 1\n"}) / "a.conf")
    report = as_json("check", tmp_path)
    assert report["findings"][0]["code"] == "unreadable"
    assert report["settings"]["vm.swappiness"]["next_boot"] == "1"


def test_of_two_pipes_the_later_wins(shell):
    done = shell("nostall sysctl export tuned <(echo vm.swappiness=1) <(echo vm.swappiness=2)")
    assert done.stdout.endswith("vm.swappiness=2\n")


def test_what_is_piped_to_apply_gets_a_name_and_can_be_undone(shell, tmp_path):
    assert shell("nostall sysctl apply - --root image <mine.conf").returncode == 0
    installed = tmp_path / "image" / ETC / "zz-nostall.conf"
    assert installed.read_text().endswith("\nvm.swappiness = 17\n")
    assert nostall("undo", "--root", tmp_path / "image").returncode == 0
    assert not installed.exists()

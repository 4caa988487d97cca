# SPDX-License-Identifier: GPL-2.0-only
"""`nostall try` changes only live values, and puts them back however it ends."""

import contextlib
import json
import os
import pty
import signal
import socket
import sys
import time
import traceback
from pathlib import Path

import pytest

import disks
import sysctl_host
from nostall.cli.main import nostall
from nostall.cli.trial import trial
from nostall.crypt import mapper
from nostall.process import run, run_program
from nostall.sysctl.host import live
from operator_shell import NOBODY, run_as_printed
from sysctl_host import LOCAL, SNAPSHOTS

# It is in memory, so it starts at once.
BUSYBOX = "/run/nostall-lab/busybox"
KEY, FILE = "vm.swappiness", "/proc/sys/vm/swappiness"
# The figure is the setting itself.
READ_BACK = "--rounds=6", r"--figure=\d+", "--", BUSYBOX, "cat", FILE


class Started:
    """In a copy of this process, as Python is slow to start here. It has a terminal of its own."""

    def __init__(self, folder, words, environment):
        self.output, self.errors = folder / "output", folder / "errors"
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            status = 99
            try:
                os.environ.update(environment)
                sys.stdout, sys.stderr = self.output.open("w", 1), self.errors.open("w", 1)
                sys.argv = [str(Path(sys.executable).with_name("nostall"))]
                signal.signal(signal.SIGINT, signal.default_int_handler)
                run_program(lambda: nostall([trial.name, *map(str, words)]))
            except SystemExit as end:
                status = end.code
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(status)

    def wait(self):
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with contextlib.suppress(OSError):
            os.close(self.terminal)
        return status, self.output.read_text(), self.errors.read_text()


def files():
    return [file for folder in (LOCAL, SNAPSHOTS) for file in folder.rglob("*") if file.is_file()]


@pytest.fixture
def host():
    with sysctl_host.blank_host() as before:
        yield lambda: sysctl_host.values_of(before) == before and not files()


@pytest.fixture
def start(host, tmp_path):
    return lambda *words, **environment: Started(tmp_path, words, environment)


def wait_until(condition):
    """Returns how long it took."""
    started = time.monotonic()
    while not condition():
        assert time.monotonic() - started < 120
        time.sleep(0.02)
    return time.monotonic() - started


def test_a_better_change_is_offered_and_its_command_works(start, host, tmp_path):
    status, output, _ = start(f"{KEY}=30", "--out", tmp_path / "a.json", *READ_BACK).wait()
    assert (status, host()) == (0, True)
    assert "Better: with the change, the figure was 50% lower." in output
    assert f"The load never reached {KEY}: the kernel reclaimed no memory." in output
    runs = json.loads((tmp_path / "a.json").read_text())["runs"]
    assert sorted((each["variant"], each["figure"]) for each in runs) == (
        [("with", 30)] * 6 + [("without", 60)] * 6
    )
    run_as_printed(output.splitlines()[-1])
    assert (live.read("vm/swappiness"), len(list(LOCAL.iterdir()))) == ("30", 1)


@pytest.mark.parametrize(
    ("value", "verdict", "status"), [(30, "better", 0), (90, "worse", 1), (61, "same", 1)]
)
def test_only_a_better_change_is_kept_and_undo_takes_it_back(start, host, value, verdict, status):
    found, output, _ = start(f"{KEY}={value}", "--keep", "--json", *READ_BACK).wait()
    saved = json.loads(output)
    assert (found, saved["verdict"], saved["kept"]) == (status, verdict, not status)
    if saved["kept"]:
        assert (live.read("vm/swappiness"), len(list(LOCAL.iterdir()))) == ("30", 1)
        assert sysctl_host.nostall("undo")[0] == 0
    assert host()


@pytest.mark.parametrize(
    ("setting", "script", "complaint"),
    [
        (f"{KEY}=999", "true", "nothing was changed"),
        ("kernel.kexec_load_disabled=1", "true", "nothing was changed"),
        (f"{KEY}=60", "true", "in force already"),
        (f"{KEY}=30", f"grep -q 60 {FILE}", "with the change, the command exited with 1"),
        (f"{KEY}=30", f"grep -q 60 {FILE} || sleep 999", "with the change, the command still ran"),
        (f"{KEY}=30", f"echo 45 >{FILE}", f"something else set {KEY} to `45`"),
    ],
    ids=["rejected", "one-way", "no change", "fails", "hangs", "overwritten"],
)
def test_what_could_not_run_leaves_all_as_it_was(start, host, setting, script, complaint):
    timeout = "--timeout=3s" if "sleep" in script else "--timeout=99s"
    status, output, errors = start(setting, timeout, "--", BUSYBOX, "sh", "-c", script).wait()
    assert (status, output, host()) == (2, "", True)
    assert complaint in errors


def hanging_if(condition, marker):
    """It waits with the change in force, ignores SIGTERM, and leaves its pid."""
    script = f"trap '' TERM; if {condition}; then echo $$ >{marker}.; mv {marker}. {marker}; "
    return "--", BUSYBOX, "sh", "-c", f"{script}sleep 999; fi"


DEATHS = {
    "Ctrl-C": lambda started: os.write(started.terminal, b"\x03"),
    "Ctrl-Z and Ctrl-C": lambda started: os.write(started.terminal, b"\x1a\x03"),
    "lost terminal": lambda started: os.close(started.terminal),
    "SIGTERM": lambda started: os.kill(started.pid, signal.SIGTERM),
    "SIGKILL": lambda started: os.killpg(started.pid, signal.SIGKILL),
}


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    return False


def end_by(death, started, marker, is_back):
    DEATHS[death](started)
    seconds = wait_until(is_back)
    print(f"After {death}, all was back in {seconds:.3f} s")
    # On the wall clock, that would measure the host's load.
    assert seconds < 2 or os.environ["NOSTALL_LAB_CLOCK"] == "wall"
    wait_until(lambda: not is_running(marker.read_text().strip()))
    assert started.wait()[0] not in (0, 1)


@pytest.mark.parametrize("death", DEATHS)
def test_every_value_goes_back_after(start, host, tmp_path, death):
    marker = tmp_path / "running"
    words = "conservative", f"{KEY}=30", "vm.dirty_bytes=99000000"
    started = start(*words, *hanging_if(f"grep -q 30 {FILE}", marker))
    wait_until(marker.exists)
    assert live.read("net/ipv4/tcp_rmem").endswith(" 33554432")
    assert (live.read("vm/dirty_ratio"), list(LOCAL.iterdir())) == ("0", [])
    end_by(death, started, marker, host)


def test_it_holds_applys_lock_and_undo_repairs_it_if_both_processes_are_killed(
    start, host, tmp_path
):
    marker = tmp_path / "running"
    started = start(f"{KEY}=30", *hanging_if(f"grep -q 30 {FILE}", marker))
    wait_until(marker.exists)
    lock = SNAPSHOTS / "sysctl"
    assert run("sh", "-c", f"flock -n {lock} true || echo busy") == "busy\n"
    children = run("pgrep", "--parent", started.pid).split()
    os.kill(started.pid, signal.SIGSTOP)
    for pid in (*children, started.pid):
        os.kill(int(pid), signal.SIGKILL)
    started.wait()
    assert live.read("vm/swappiness") == "30"
    assert sysctl_host.nostall("undo")[0] == 0
    assert host()


def test_the_command_runs_as_the_user_who_called_sudo(start):
    script = 'echo "$(id -u) $(id -G) $USER $HOME$SUDO_UID" >&2; exit 1'
    sudo = dict.fromkeys(("SUDO_UID", "SUDO_GID"), str(NOBODY))
    with contextlib.chdir("/"):
        *_, errors = start(f"{KEY}=30", "--", "/bin/sh", "-c", script, **sudo).wait()
    assert errors.endswith(f"  {NOBODY} {NOBODY} nobody /nonexistent\n")


def test_no_run_leaves_tcp_metrics_for_the_next(start, host):
    def cached():
        return "127.0.0.9 " in run("ip", "tcp_metrics", "show")

    with socket.create_server(("127.0.0.9", 0), backlog=99) as server:
        port = server.getsockname()[1]
        script = f"exec 3<>/dev/tcp/127.0.0.9/{port}"
        words = "net.ipv4.tcp_congestion_control=reno", "--rounds=6", "--json"
        _, output, _ = start(*words, "--", "bash", "-c", script).wait()
        assert (host(), cached()) == (True, False)
        run("bash", "-c", script)
        wait_until(cached)
    (note,) = json.loads(output)["notes"]
    assert "A connection that is already open keeps" in note


def test_inline_goes_off_again_after_sigkill(start, tmp_path):
    marker = tmp_path / "running"
    with disks.null_disk("softirq") as disk, disks.volume("data", disks.table_for(disk)):
        is_on = f"{run('which', 'dmsetup').strip()} status data | grep -q force_inline=on"
        started = start("--inline=data", *hanging_if(is_on, marker))
        wait_until(marker.exists)
        end_by("SIGKILL", started, marker, lambda: not mapper.inline_status("data").on)

# SPDX-License-Identifier: GPL-2.0-only
"""`nostall vm run`, with real guests that succeed, fail, warn, panic and hang."""

import os
import shlex
import shutil
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import pytest

from nostall.lab.build import current_kernel
from nostall.lab.vm import accel, guest
from nostall.lab.vm.machine import Machine

ROOT = Path(__file__).parents[3]
PROVOKE = "modprobe lkdtm && echo {} >/sys/kernel/debug/provoke-crash/DIRECT"


@pytest.fixture
def vm_run(series):
    def run(*arguments, cwd=ROOT):
        command = [sys.executable, "-m", "nostall", "vm", "run", f"--series={series}", *arguments]
        return subprocess.run(command, capture_output=True, cwd=cwd)

    return run


@pytest.fixture
def shell(vm_run):
    return lambda script, *options, **where: vm_run(*options, "--", "sh", "-c", script, **where)


def test_status_and_both_outputs_are_passed_on(shell):
    done = shell(r"head -c 300000 /dev/zero; printf '\377\r\n'; echo oops >/dev/stderr; exit 7")
    assert (done.returncode, done.stderr) == (7, b"oops\n")
    assert done.stdout == bytes(300000) + b"\xff\r\n"


def test_arguments_stay_text(vm_run):
    words = ["a b", "$(id)", "it's", "", "*", "two\nlines", "é", "--timeout"]
    done = vm_run("--", "printf", "%s|", *words)
    assert done.stdout.decode() == "|".join(words) + "|"


def test_only_the_working_directory_is_written(shell, tmp_path):
    workdir = tmp_path / "it's a, folder"
    workdir.mkdir()
    (workdir / "given").write_text("hello")
    done = shell("cp given made && cp given ../outside && cat ../outside", cwd=workdir)
    assert (done.returncode, done.stdout) == (0, b"hello")
    assert (workdir / "made").read_text() == "hello"
    assert not (tmp_path / "outside").exists()


def test_a_command_can_replace_a_file_in_the_working_directory(vm_run, tmp_path):
    (tmp_path / "out.prom").write_text("old")
    command = sys.executable, "-m", "nostall", "metrics", "--out", "out.prom"
    assert vm_run("--", *command, cwd=tmp_path).returncode == 0
    assert [file.name for file in tmp_path.iterdir()] == ["out.prom"]
    assert "nostall_" in (tmp_path / "out.prom").read_text()


def test_temporary_files_do_not_meet_the_hosts(shell):
    done = shell('ls -A "$TMPDIR" && mktemp')
    assert done.stdout.startswith(b"/run/tmp/")


def test_what_the_command_leaves_running_is_ended(shell):
    done = shell("setsid sleep 1000 & nproc", "--timeout=60")
    assert (done.returncode, done.stdout) == (0, b"2\n")


def test_the_instruction_clock_skips_idle_time(shell):
    done = shell("sleep 600; nproc", "--clock=instructions", "--timeout=120")
    assert (done.returncode, done.stdout) == (0, b"1\n")


@pytest.mark.parametrize(
    ("script", "trouble", "console"),
    [
        (PROVOKE.format("WARNING") + "; dmesg --clear", "logged a kernel warning", "lkdtm_WARNING"),
        ("echo '<3>BUG: made up' >/dev/kmsg", "logged a kernel warning", "BUG: made up"),
        (PROVOKE.format("PANIC"), "panicked", "Kernel panic"),
        (PROVOKE.format("HARDLOCKUP"), "hung", "HARDLOCKUP"),
    ],
    ids=["warning", "log-only", "panic", "hang"],
)
def test_a_sick_kernel_fails_the_run_and_shows_its_console(shell, script, trouble, console):
    done = shell(script, f"--timeout={15 if trouble == 'hung' else 120}")
    assert done.returncode == 1
    assert f"the guest {trouble}" in done.stderr.decode()
    assert console in done.stderr.decode()


def test_xtsproxy_works_on_a_cpu_without_aesni(shell):
    done = shell(
        "! grep -qw aes /proc/cpuinfo && pytest -q tests/kernel/dm_crypt/test_xtsproxy.py",
        "--no-aes",
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_kvm_that_hangs_is_given_up_and_not_tried_again(series, tmp_path, monkeypatch):
    kernel = current_kernel(series, "lab")
    attempts = tmp_path / "attempts"
    stand_in = tmp_path / "qemu-system-x86_64"
    stand_in.write_text(
        f"""#!/bin/sh
case "$*" in *"-accel kvm"*) echo kvm >>{shlex.quote(str(attempts))}; exec sleep 600;; esac
exec {shutil.which(stand_in.name)} "$@"
"""
    )
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("NOSTALL_ACCEL", "auto")
    monkeypatch.setenv("NOSTALL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(accel, "KVM_DEVICE", stand_in)
    monkeypatch.setitem(guest.BOOT_SECONDS, "kvm", 1)

    for _ in range(2):
        output = BytesIO()
        command = ["printenv", "NOSTALL_LAB_ACCEL"]
        assert guest.run_in_guest(kernel, Machine(), command, stdout=output, stderr=output) == 0
        assert output.getvalue() == b"tcg\n"
    assert attempts.read_text() == "kvm\n"

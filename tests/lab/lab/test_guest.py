# SPDX-License-Identifier: GPL-2.0-only
"""`nostall vm run`, with real guests that succeed, fail, warn, panic and hang."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nostall.cli.lab.vm import vm
from nostall.lab.build import current_kernel
from nostall.lab.vm import accel, guest

ROOT = Path(__file__).parents[3]
FALLBACK = b"The guest did not boot with KVM: using emulation.\n"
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
    assert (done.returncode, done.stderr.removeprefix(FALLBACK)) == (7, b"oops\n")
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


def test_of_the_hosts_environment_the_guest_gets_ci_and_no_temporary_files(shell, monkeypatch):
    monkeypatch.setenv("CI", "yes")
    monkeypatch.setenv("OTHER", "no")
    done = shell('echo "$CI$OTHER" && ls -A "$TMPDIR" && mktemp')
    assert done.stdout.startswith(b"yes\n/run/tmp/")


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


@pytest.fixture
def broken_kvm(series, tmp_path, monkeypatch):
    """Choose by `auto`, on a machine whose QEMU does this with KVM. /dev/kvm is never opened."""
    kernel = current_kernel(series, "lab")
    attempts = tmp_path / "attempts"
    stand_in = tmp_path / "qemu-system-x86_64"

    def install(action):
        stand_in.write_text(
            f"""#!/bin/sh
case "$*" in *"-accel kvm"*) echo kvm >>{shlex.quote(str(attempts))}; {action};; esac
exec {shutil.which(stand_in.name)} "$@"
"""
        )
        stand_in.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setenv("NOSTALL_ACCEL", "auto")
        monkeypatch.setenv("NOSTALL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(accel, "KVM_DEVICE", stand_in)
        monkeypatch.setattr("nostall.cli.lab.vm.current_kernel", lambda *_: kernel)
        monkeypatch.setitem(guest.BOOT_SECONDS, "kvm", 3)
        return attempts

    return install


@pytest.mark.parametrize("action", ["exec sleep 600", "exit 1"], ids=["hangs", "fails"])
def test_kvm_that_does_not_boot_is_given_up_and_not_tried_again(broken_kvm, action, capfdbinary):
    attempts = broken_kvm(action)
    script = "printenv NOSTALL_LAB_ACCEL; echo oops >&2; exit 7"
    with pytest.raises(SystemExit, match="7"):
        vm(["run", "--cpus=1", "--", "sh", "-c", script])
    output, errors = capfdbinary.readouterr()
    assert (output, errors) == (b"tcg\n", FALLBACK + b"oops\n")
    assert attempts.read_text() == "kvm\n"
    assert accel.accelerators("wall") == ["tcg"]

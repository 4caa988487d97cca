# SPDX-License-Identifier: GPL-2.0-only
"""cryptsetup's own tests, with force_inline on for every volume that allows it."""

import functools
import re
import shutil
from pathlib import Path

import pytest

from logged_guest import run_logged
from nostall.lab.apt import Apt
from nostall.lab.vm.machine import Machine
from nostall.process import run

pytestmark = pytest.mark.long

OPEN_VOLUMES = (
    *("api-test", "api-test-2", "bitlk-compat-test", "compat-test", "compat-test2"),
    *("device-test", "discards-test", "fvault2-compat-test", "keyring-compat-test"),
    *("keyring-test", "loopaes-test", "luks1-compat-test", "luks2-integrity-test"),
    *("luks2-reencryption-test", "mode-test", "password-hash-test", "reencryption-compat-test"),
    *("tcrypt-compat-test", "align-test", "align-test2", "blockwise-compat-test"),
    "luks2-reencryption-mangle-test",
)
NEVER_REACH_DM_CRYPT = (
    *("00modules-test", "compat-args-test", "integrity-compat-test", "luks2-validation-test"),
    *("unit-wipe-test", "verity-compat-test"),
)
PASSED, SKIPPED = 0, 77
# The tests need a file system with direct I/O, and load no module by themselves.
SCRIPT = """set -e
modprobe brd rd_nr=1 rd_size=2097152
modprobe -a loop dm-crypt dm-integrity dm-zero sd_mod
mkfs.ext4 -q /dev/ram0 && mount /dev/ram0 /mnt && cp --archive {tests} /mnt && cd /mnt/tests
parameters=/sys/module/dm_crypt/parameters
[ ! -e $parameters/inline_by_default ] || echo 1 >$parameters/inline_by_default
# No SSSE3, AVX or SHA for user space: emulated, its SHA-256 is 2.6 times as fast without them.
export OPENSSL_ia32cap='~0x1000020000000000:~0x20000128'
status=0
CRYPTSETUP_PATH={programs} ./{name} 2>&1 || status=$?
[ ! -e $parameters/inline_totals ] || echo "inline totals $(cat $parameters/inline_totals)"
echo "status $status"
"""


@pytest.fixture(scope="module")
def tests(tmp_path_factory):
    """Built as Debian builds them, to try the installed cryptsetup."""
    work = tmp_path_factory.mktemp("cryptsetup")
    apt = Apt(work, work / "apt.log", "bookworm", "deb-src")
    apt.update()
    folder = apt.source("cryptsetup") / "tests"
    scripts = {path.name for path in (*folder.glob("*-test"), *folder.glob("*-test2"))}
    assert scripts <= {*OPEN_VOLUMES, *NEVER_REACH_DM_CRYPT}, "a new test belongs in a list"
    run("make", "-f", "Makefile.localtest", "check-programs", cwd=folder, env={"MAKEFLAGS": ""})
    return folder


@functools.cache
def outcome(series, flavour, tests, name):
    """Its exit status and output. A report in the kernel's log is a failure of ours."""
    programs = Path(shutil.which("cryptsetup")).parent
    script = SCRIPT.format(tests=tests, programs=programs, name=name)
    status, text = run_logged(series, flavour, Machine(one_thread=True), script, timeout=14400)
    assert status == 0
    return int(text.split()[-1]), text


@pytest.mark.parametrize("name", OPEN_VOLUMES)
def test_what_passes_unpatched_passes_inline(series, tests, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, text = outcome(series, "lab", tests, name)
    totals = re.search(r"inline totals (\d+),(\d+),(\d+),(\d+)", text)
    assert totals, "this kernel cannot turn force_inline on for every volume"
    counted = "inline={} softirq={} workqueue={} no_simd={}".format(*totals.groups())
    print(f"\n{name}: status {status}, {counted}")
    if status != PASSED:
        assert outcome(series, "stock", tests, name)[0] == status, text[-4000:]
        ending = " / ".join(text.splitlines()[-6:-2])
        pytest.skip(f"{'skipped' if status == SKIPPED else 'fails'} unpatched too: {ending}")


def test_the_suites_volumes_do_run_inline(series, tests, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, text = outcome(series, "lab", tests, "loopaes-test")
    assert status == PASSED
    assert re.search(r"inline totals [1-9]", text)

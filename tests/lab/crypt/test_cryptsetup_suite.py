# SPDX-License-Identifier: GPL-2.0-only
"""cryptsetup's own tests, with force_inline on for every volume that allows it."""

import functools
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from logged_guest import run_logged
from nostall.lab.apt import Apt
from nostall.lab.vm.machine import Machine
from nostall.process import run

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
# A test passes over a case that it cannot set up, so one that we broke would look like this.
PASSED_OVER = re.compile(r"N/A|skipp(ed|ing)", re.IGNORECASE)
ON_ANY_FLAVOUR = re.compile(
    # cryptsetup opens no such volume
    r"bitlk-(clearkey|.*-eow)|tc_[12]-\w+-cbc-(blowfish|\w+-(blowfish|twofish|aes|serpent))"
    # Linux has no such cipher, and OpenSSL no such hash
    r"|kuznyechik|stribog"
    # the lab has none of these
    r"|img_fs_(vfat|xfs)|dm-verity not supported"
)
# The tests need a file system with direct I/O, and load no module by themselves. Two unload
# dm-crypt, which must come back with the mode on, and would take its totals with it.
SCRIPT = """set -e
parameters=/sys/module/dm_crypt/parameters
if modinfo -F parm dm-crypt | grep -q inline_by_default; then
    echo 'options dm-crypt inline_by_default=1' >/etc/modprobe.d/inline.conf
fi
modprobe brd rd_nr=1 rd_size=2097152
modprobe -a loop dm-crypt dm-integrity dm-zero sd_mod
mkfs.ext4 -q /dev/ram0 && mount /dev/ram0 /mnt && cp --archive {tests} /mnt && cd /mnt/tests
mkdir /mnt/bin && : >/mnt/totals
cat >/mnt/bin/rmmod <<END && chmod +x /mnt/bin/rmmod
#!/bin/sh
totals=\\$(cat $parameters/inline_totals 2>/dev/null)
$(command -v rmmod) "\\$@" || exit
[ "\\$1" != dm-crypt ] || echo "\\$totals" >>/mnt/totals
END
# No SSSE3, AVX or SHA for user space: emulated, its SHA-256 is 2.6 times as fast without them.
export OPENSSL_ia32cap='~0x1000020000000000:~0x20000128'
status=0
PATH=/mnt/bin:$PATH CRYPTSETUP_PATH={programs} ./{name} 2>&1 || status=$?
modprobe dm-crypt
if grep -qs Y $parameters/inline_by_default; then
    echo inline totals $(cat /mnt/totals $parameters/inline_totals)
fi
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


def requests(text):
    """By where they ran, over each time that dm-crypt was loaded."""
    totals = re.search(r"inline totals (.*)", text)
    assert totals, "force_inline was not on for every volume"
    loads = (map(int, each.split(",")) for each in totals[1].split())
    sums = map(sum, zip(*loads, strict=True))
    return dict(zip(("inline", "softirq", "workqueue", "no_simd"), sums, strict=False))


def passed_over(text):
    lines = filter(PASSED_OVER.search, text.splitlines())
    return Counter(line for line in lines if not ON_ANY_FLAVOUR.search(line))


def assert_as_far_as_stock(ours, stock):
    """Each is a status and its output. One that fails sooner also passes over fewer cases."""
    (status, text), (stock_status, stock_text) = ours, stock
    assert status == stock_status, text[-4000:]
    assert passed_over(text) - passed_over(stock_text) == Counter()
    if status != PASSED:
        assert ending(text) == ending(stock_text)


def ending(text):
    """The test's own last words. A failure's backtrace has the script's line."""
    return [line for line in text.splitlines() if not line.startswith("inline totals")][-4:-1]


ON_STOCK = 1, "one [N/A]\ntwo [OK]\nFAILED backtrace:\n300 ./a-test\nstatus 1"


@pytest.mark.parametrize(
    "ours",
    [
        (2, ON_STOCK[1]),
        (1, "zero [N/A]\n" + ON_STOCK[1]),
        (1, "one [N/A]\n" + ON_STOCK[1]),
        (1, "FAILED backtrace:\n20 ./a-test\nstatus 1"),
    ],
)
def test_the_comparison_notices_another_status_a_new_skip_and_an_earlier_failure(ours):
    assert_as_far_as_stock((1, ON_STOCK[1].replace("status", "inline totals 1\nstatus")), ON_STOCK)
    with pytest.raises(AssertionError):
        assert_as_far_as_stock(ours, ON_STOCK)


@pytest.mark.long
@pytest.mark.parametrize("name", OPEN_VOLUMES)
def test_what_passes_unpatched_passes_inline(series, tests, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, text = outcome(series, "lab", tests, name)
    print(f"\n{name}: status {status}, {requests(text)}, {passed_over(text).total()} passed over")
    if status != PASSED or passed_over(text):
        assert_as_far_as_stock((status, text), outcome(series, "stock", tests, name))
    if status != PASSED:
        last = " / ".join(ending(text))
        pytest.skip(f"{'skipped' if status == SKIPPED else 'fails'} unpatched too: {last}")


@pytest.mark.long
def test_the_suites_volumes_do_run_inline(series, tests, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, text = outcome(series, "lab", tests, "loopaes-test")
    assert status == PASSED
    assert requests(text)["inline"]

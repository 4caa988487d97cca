# SPDX-License-Identifier: GPL-2.0-only
"""The wheel, the sdist, a git URL, the .deb and the one file, each away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nostall.kernel import linux
from nostall.kernel.folders import DEFAULT_SERIES
from nostall.lab import source
from nostall.lab.series import excerpts
from nostall.process import run

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[3]
CARRIED = (
    *(f"data/patches/{name}/series" for name in ("5.10", "6.1", "6.12", "7.3")),
    *("data/patches/series.toml", "data/patches/retired/0.1.0.tar.xz"),
    *("data/Kconfig.fragment", "data/sysctl.d/61-nostall-collapse-limit.conf"),
    *("data/modules/xtsproxy/xtsproxy.c", "data/modules/xtsproxy/dkms.conf", "trace/collapse.bt"),
)
# For a guest, since `try` writes sysctls. It takes a kernel's tree, and then the program's words.
USE = r"""set -eux
cp -r "$1" /run/linux && shift && cd /run
printed() { "$@" >printed || [ $? = 1 ]; }
printed "$@" doctor --duration=1 --json
grep '"findings": ' printed
mkdir -p host/etc/sysctl.d && echo 'vm.swappiness = 10' >host/etc/sysctl.d/50-a.conf
"$@" sysctl audit --root=host --kernel=6.12 --json | grep '"next_boot": "10"'
before=$(cat /proc/sys/vm/swappiness)
printed "$@" try vm.swappiness=7 --rounds=6 --json -- sh -c 'cat /proc/sys/vm/swappiness >>seen'
grep '"verdict": ' printed
[ "$(sort -nu seen | xargs)" = "7 $before" ]
grep -x "$before" /proc/sys/vm/swappiness
[ "$("$@" kernel patch linux | xargs)" = 'tcp: applied dm-crypt: applied' ]
grep -q force_inline linux/drivers/md/dm-crypt.c
"$@" kernel patch --reverse linux | grep 'tcp: removed'
"""
# The guest's root is an overlay, so all of this vanishes with it.
INSTALL_AND_PURGE = r"""set -eux
PATH=/usr/sbin:/usr/bin
cp -a /lib/modules /run/modules && mount --bind /run/modules /lib/modules
rm /lib/modules/*/xtsproxy.ko  # the lab's own, which DKMS would not replace
rm -f /var/lib/man-db/auto-update  # emulated, that takes many minutes
settings() { sysctl -a --pattern '^(net|vm)\.' 2>/dev/null; ls /etc/sysctl.d /usr/lib/sysctl.d; }
settings >/run/before
dpkg --install nostall_*.deb nostall-xtsproxy-dkms_*.deb
settings | diff /run/before -
sh -c "$2" use "$1" nostall
nostall sysctl check /usr/share/nostall/sysctl.d/61-nostall-collapse-limit.conf
test -s /usr/share/man/man1/nostall.1.gz || grep -q /usr/share/man /etc/dpkg/dpkg.cfg.d/*
bash -c '. /usr/share/bash-completion/completions/nostall
    COMP_WORDS=(nostall sysc) COMP_CWORD=1; _nostall_completion nostall; test "$COMPREPLY" = sysctl'
modinfo -n xtsproxy | grep updates/dkms
modprobe xtsproxy && rmmod xtsproxy
dpkg --purge nostall nostall-xtsproxy-dkms
find /usr/bin /usr/share /usr/src /usr/lib/python3/dist-packages /var/lib/dkms \
    /lib/modules/*/updates/dkms -maxdepth 1 -name 'nostall*' -o -name 'xtsproxy*' | diff /dev/null -
"""


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree's files, as they are now."""
    copy = tmp_path_factory.mktemp("build") / "nostall"
    files = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    run("rsync", "--archive", "--ignore-missing-args", "--files-from=-", ROOT, copy, stdin=files)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for words in (["init"], ["add", "--all"], ["commit", "--message=all"]):
        run(*git, *words, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def kernel_tree(tmp_path_factory):
    tree = tmp_path_factory.mktemp("linux")
    linux.extract(source.debian_tarball(DEFAULT_SERIES), sorted(excerpts.needed()), tree)
    return tree


def in_guest(folder, script, *arguments):
    guest = sys.executable, "-m", "nostall", "vm", "run", "--one-thread", "--"
    return subprocess.run([*guest, "sh", "-c", script, "sh", *arguments], cwd=folder).returncode


def test_the_commands_work_from_the_one_file_on_a_bare_python(kernel_tree, tmp_path):
    run(sys.executable, ROOT / "scripts/dist.py", tmp_path)
    python = shutil.which("python3.9", path=ROOT / ".venv/bin") or sys.executable
    assert in_guest(tmp_path, USE, kernel_tree, python, "-I", "-S", tmp_path / "nostall.pyz") == 0


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_the_commands_work_where_it_is_installed(form, checkout, kernel_tree, tmp_path):
    if form == "git":
        package = f"git+file://{checkout}"
    else:
        # By way of the sdist, which must therefore carry everything too.
        run("/usr/bin/python3", "-m", "build", "--no-isolation", "-x", "-o", tmp_path, checkout)
        (package,) = tmp_path.glob("*.whl")
    run("/usr/bin/python3", "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", package)
    (installed,) = tmp_path.glob("venv/lib/*/site-packages/nostall")
    assert [name for name in CARRIED if not (installed / name).is_file()] == []
    nostall = tmp_path / "venv/bin/nostall"
    assert in_guest(tmp_path, USE, kernel_tree, nostall) == 0
    brief = "--published", "--rounds=1", "--milliseconds=50"
    report = run(nostall, "bench", "crypt", "--vm", *brief, cwd=tmp_path)
    assert "force_inline and xtsproxy" in report
    assert "Not run" not in report


def test_the_debian_packages_pass_lintian_install_and_purge(checkout, kernel_tree):
    debians_own = {"PATH": "/usr/bin:/usr/sbin", "MAKEFLAGS": ""}
    run("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=checkout, env=debians_own)
    (changes,) = checkout.parent.glob("*.changes")
    lintian = subprocess.run(["lintian", "--fail-on=error", changes], env=debians_own)
    assert lintian.returncode == 0
    assert in_guest(checkout.parent, INSTALL_AND_PURGE, kernel_tree, USE) == 0

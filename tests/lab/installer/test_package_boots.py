# SPDX-License-Identifier: GPL-2.0-only
"""The packages of `nostall kernel package`, on a server that boots under Secure Boot."""

import json
import re
import shutil
import sys

import kernel_packages
import pytest

from debian_system.machine import PATIENCE_SECONDS
from debian_system.root import REPOSITORY, printed_commands
from nostall.process import run

pytestmark = kernel_packages.MARKS

INSTALL = "apt-get install /mnt/*.deb"
MOUNT = "mount -o ro /dev/vdb /mnt && cp /mnt/nostall.pyz /usr/local/bin/nostall"
ROUTE = "ip link set lo up && ip route add default dev lo"
STATE = "cat /boot/grub/grub.cfg; find /boot /etc /usr/lib /usr/src | grep -v __pycache__ | sort"
# It gets only into images that are made later. The disk's serial number names the fault.
FAULTS = """#!/bin/sh
[ "$1" != prereqs ] || exit 0
until [ -e /sys/block/vda/serial ]; do sleep 1; done
case $(uname -r):$(cat /sys/block/vda/serial) in
*nostall*:panic) echo c >/proc/sysrq-trigger ;;
*nostall*:no-root) echo 1 >/sys/block/vda/device/../remove ;;
*nostall*:hang) echo Hanging; sleep 1000000 ;;
esac
"""


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def stick(debs, scratch):
    run(sys.executable, REPOSITORY / "scripts/dist.py", debs[0].parent)
    run("mkfs.ext4", "-q", "-d", debs[0].parent, scratch / "stick", "200M")
    return scratch / "stick"


def running(guest):
    return guest.run("uname -r").strip()


@pytest.fixture(scope="module")
def armed(server, stick, ours, scratch):
    """The packages are installed, and the server is off."""
    copy = server.copy(scratch / "armed")
    with copy.started(stick=stick) as guest:
        assert "SecureBoot enabled" in guest.run("mokutil --sb-state")
        assert "crypt" in guest.run("lsblk --inverse --output TYPE /dev/server/root")
        assert re.search(r"Version:\s+2", guest.run("cryptsetup luksDump /dev/vda3"))
        script = "/etc/initramfs-tools/scripts/init-premount/faults"
        guest.run(f"cat >{script} <<'END'\n{FAULTS}END\nchmod +x {script}")
        # The first menu was made with no UEFI, and so lacks the firmware's entry.
        guest.run(f"{MOUNT} && {ROUTE} && update-grub && ({STATE}) >/root/before")
        assert f"The next boot tries Linux {ours}, once" in guest.run(INSTALL)
        assert guest.run("linux-version list").split() == [server.release]
        guest.end("poweroff")
    return copy


@pytest.fixture(scope="module")
def confirmed(armed, ours, scratch):
    copy = armed.copy(scratch / "confirmed")
    with copy.started() as guest:
        assert running(guest) == ours
        guest.run(kernel_packages.until_logged("not confirmed yet"))
        assert ours not in guest.run("linux-version list")
        guest.run(f"{ROUTE}\n{kernel_packages.until_logged('is confirmed')}")
        guest.end("poweroff")
    return copy


def assert_boots(server, release):
    with server.started() as guest:
        assert running(guest) == release
        assert "nostall.trial" not in guest.run("cat /proc/cmdline")


def test_a_confirmed_kernel_stays_until_the_distribution_has_a_newer_one(confirmed, ours, tmp_path):
    server = confirmed.copy(tmp_path)
    with server.started() as guest:
        assert running(guest) == ours
        assert "nostall.trial" not in guest.run("cat /proc/cmdline")
        assert guest.run("cat /proc/sys/net/ipv4/tcp_collapse_max_bytes") == "0\n"
        guest.run("nostall crypt inline crypt on")
        guest.run("dd if=/dev/zero of=/var/tmp/some bs=4k count=200 oflag=direct")
        (volume,) = json.loads(guest.run("nostall crypt status --json"))["volumes"]
        assert volume["paths"]["inline"] >= 200
        assert f'nostall_kernel_behind{{release="{ours}"}} 0' in guest.run("nostall metrics")
        said = guest.run("apt-get install /srv/*.deb")
        assert f"{ours} is behind the distribution's {server.newer_release}" in said
        guest.end("poweroff")
    with server.started() as guest:
        assert running(guest) == server.newer_release
        assert f'nostall_kernel_behind{{release="{ours}"}} 1' in guest.run("nostall metrics")
        report = json.loads(guest.attempt("nostall doctor --duration 1 --json").stdout)
        (finding,) = (each for each in report["findings"] if each["code"] == "kernel-behind")
        assert printed_commands(said)[-1] in json.dumps(finding)


def test_a_fix_under_the_same_name_wins_too(confirmed, tmp_path):
    server = confirmed.copy(tmp_path)
    with server.started() as guest:
        # As dpkg leaves it, less the minutes that unpacking and a new initramfs would take.
        said = guest.run(
            f"""sed -i '/^Package: linux-image-{server.release}$/,/^$/s/^Version: .*/&+fix1/' \
                /var/lib/dpkg/status
            export INITRD=No DEB_MAINT_PARAMS=configure
            run-parts --arg={server.release} /etc/kernel/postinst.d"""
        )
        assert f"is behind the distribution's {server.release}" in said
        assert "nostall-" not in guest.run("grep -v '^###' /boot/grub/grub.cfg")
        guest.end("poweroff")
    assert_boots(server, server.release)


def purge(guest, ours):
    guest.run(f"apt-get purge linux-image-{ours} linux-headers-{ours}")
    assert guest.run(STATE).splitlines() == guest.run("cat /root/before").splitlines()


def test_removing_a_confirmed_kernel_leaves_the_system_as_it_was(confirmed, ours, tmp_path):
    server = confirmed.copy(tmp_path)
    with server.started() as guest:
        purge(guest, ours)
        guest.end("poweroff")
    assert_boots(server, server.release)


@pytest.mark.parametrize(
    ("fault", "sign"),
    [
        ("panic", "Kernel panic"),
        ("no-root", "Rebooting automatically"),
        ("unenrolled", "bad shim signature"),
    ],
)
def test_a_trial_that_fails_restarts_by_itself_into_the_old_kernel(armed, tmp_path, fault, sign):
    server = armed.copy(tmp_path)
    with server.started(serial=fault, enrolled=fault != "unenrolled") as guest:
        guest.qemu.wait(PATIENCE_SECONDS)
        assert sign in guest.shown()
    assert_boots(server, server.release)


def test_a_reset_during_a_hang_boots_the_old_kernel_and_removal_leaves_nothing(
    armed, ours, tmp_path
):
    server = armed.copy(tmp_path)
    with server.started(serial="hang") as guest:
        guest.wait_for("Hanging")
        # A disk keeps its writes through a reset. A killed QEMU forgets a new overlay's clusters.
        guest.qemu.terminate()
        guest.qemu.wait(PATIENCE_SECONDS)
    with server.started() as guest:
        assert running(guest) == server.release
        assert f'nostall_kernel_confirmed{{release="{ours}"}} 0' in guest.run("nostall metrics")
        purge(guest, ours)


def test_grub_starts_no_trial_where_it_cannot_clear_the_flag(armed, tmp_path):
    with armed.copy(tmp_path).started("readonly=on") as guest:
        guest.wait_for(f"Loading Linux {armed.release} ...")


def test_each_obstacle_leaves_the_default_alone_and_its_advice_works(server, stick, ours, tmp_path):
    server = server.copy(tmp_path)
    with server.started(stick=stick, enrolled=False) as guest:
        menu = guest.run("cat /boot/grub/grub.cfg")
        said = guest.run(f"{MOUNT} && {INSTALL}")
        assert "Secure Boot would refuse it" in said
        assert guest.run("cat /boot/grub/grub.cfg") == menu
        enrol, try_again = printed_commands(said)
        guest.run(f"printf 'password\\npassword\\n' | {enrol}")
        guest.end("poweroff")
    with server.started() as guest:
        # With no EFI partition, and /boot/grub on LVM.
        guest.run("umount /boot/efi && cp -a /boot/grub /srv && mount --bind /srv/grub /boot/grub")
        said = guest.attempt(try_again).stdout
        assert "GRUB cannot boot it once only" in said
        assert guest.run("linux-version list").split() == [server.release]
        guest.run(f"umount /boot/grub && {try_again} && ls /boot/grub/nostall-*.env")
        guest.end("poweroff")
    with server.started() as guest:
        # Before the system is up.
        guest.wait_for("Please unlock disk")
        assert "Loading Linux" not in guest.shown()
        guest.qemu.kill()
    assert_boots(server, server.release)

# SPDX-License-Identifier: GPL-2.0-only
"""`nostall kernel module --install` on whole Debian systems, whose root is encrypted.

What needs no running kernel is done in a chroot, which is faster. That takes root.
"""

import json
import os
import re
import shutil
import sys

import pytest

from debian_system import root as roots
from debian_system.machine import ROOT_VOLUME, Disks
from debian_system.root import REPOSITORY, printed_commands
from nostall.installer.old_images import SWEEPER
from nostall.process import run

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root"),
]

INSTALL = "nostall kernel module --install"
REMOVE = "nostall kernel module --remove"
RELEASE_0_2_0 = "40be046"
KEY = "var/lib/dkms/mok"
# Every file that is not a log, a cache or an initramfs, with its mode and its bytes.
FINGERPRINT = """
find /etc /usr/lib /usr/share/initramfs-tools /usr/src /var/lib/dkms /var/cache /boot /tmp \
    -not -name __pycache__ -not -path '/var/cache/*/*' -not -name '*.pyc' \
    -not -name '*nostall-old*' -printf '%p %m\\n' | sort
find /etc /lib/modules/*/kernel/drivers/md /lib/modules/*/modules.dep -type f \
    -not -name '*nostall-old' | sort | xargs md5sum
"""
COPIES = "find /boot -name '*.nostall-old*'"
IMAGES = "md5sum /boot/initrd.img-*64"
LISTINGS = 'for image in /boot/initrd.img-*64; do $(which lsinitramfs lsinitrd) "$image"; done'


def status(guest):
    found = json.loads(guest.run("nostall crypt status --json"))
    (volume,) = found["volumes"]
    return found["module"], volume


def assert_inline(guest, kernel):
    assert guest.run("uname -r").strip() == kernel.release
    assert guest.run("findmnt -no SOURCE /").strip() == "/dev/mapper/root"
    module, before = status(guest)
    assert module == {"loaded": "rebuilt", "wanted": True, "problems": []}
    assert before["force_inline"]
    guest.run("dd if=/dev/zero of=/var/tmp/some bs=4k count=200 oflag=direct")
    rise = status(guest)[1]["paths"]["inline"] - before["paths"]["inline"]
    print(f"\n{kernel.release}: 200 writes took the count of inline requests up by {rise}")
    assert rise >= 200


def assert_stock(guest, reason):
    """The three commands agree. Returns what `crypt status` says."""
    module, volume = status(guest)
    assert (module["loaded"], module["wanted"], volume["force_inline"]) == ("kernel", True, None)
    assert reason in module["problems"][0]["text"]
    findings = json.loads(guest.attempt("nostall doctor --duration 1 --json").stdout)["findings"]
    assert any(each["code"] == "crypt-module" and reason in each["evidence"] for each in findings)
    assert 'nostall_crypt_module_missing{kernel="running"} 1' in guest.run("nostall metrics")
    text = guest.run("nostall crypt status")
    print(text)
    assert "dm-crypt is the kernel's own." in text
    return text


def local_archive(root, packages, others=""):
    """From now on, apt is offered these packages and what they need, and no more."""
    root.run(
        f"""apt-get install --download-only {packages}
        mkdir /srv/archive && cd /srv/archive && mv /var/cache/apt/archives/*.deb .
        {f"apt-get download {others}" if others else ""}
        mv /etc/apt/sources.list /srv/sources.list"""
    )
    root.write(
        "srv/archive/Packages", run("dpkg-scanpackages", ".", cwd=root.folder / "srv/archive")
    )
    root.write("etc/apt/sources.list", "deb [trusted=yes] copy:/srv/archive ./\n")
    root.run("apt-get update")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("systems")
    run(sys.executable, REPOSITORY / "scripts/dist.py", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def place(tmp_path):
    yield tmp_path
    for large in ("root", "disks"):
        shutil.rmtree(tmp_path / large, ignore_errors=True)


def with_a_kernel(suite, scratch):
    """The older one, and what --install says that it needs."""
    root = roots.base(suite).copy(scratch / suite)
    root.run("apt-get update")
    kernels = root.kernels()[-2:]
    root.run(f"apt-get install openssl linux-image-{kernels[0].release} && mkdir /var/lib/dkms")
    shutil.copy(scratch / "nostall.pyz", root.folder / "usr/local/bin/nostall")
    (advice,) = printed_commands(root.attempt(INSTALL).stdout)
    root.run(f"{advice} && apt-get clean")
    return root, kernels


@pytest.fixture(scope="module")
def bookworm(scratch):
    return with_a_kernel("bookworm", scratch)


@pytest.fixture(scope="module")
def certificate(bookworm, scratch):
    """Under Secure Boot with no key, the install refuses, and its steps make one."""
    root, _ = bookworm
    with Disks.of(root, scratch / "no-key").booted(secure_boot=True) as guest:
        assert "SecureBoot enabled" in guest.run("mokutil --sb-state")
        refusal = guest.attempt(INSTALL)
        print(refusal.stdout)
        assert refusal.returncode == 2
        assert not guest.run("find /etc /usr/lib /boot -name '*nostall*'")
        for step in printed_commands(refusal.stdout):
            guest.run(f"printf 'password\\npassword\\n' | {step}")
        assert "DKMS module signing key" in guest.run("mokutil --list-new")
        for end in ("key", "pub"):
            text = guest.run(f"base64 /{KEY}.{end}")
            root.run(f"echo '{text}' | base64 -d >/{KEY}.{end}")
    shutil.rmtree(scratch / "no-key")
    return root.folder / f"{KEY}.pub"


def persist_inline(root, folder):
    """It is booted once, to turn the root volume's mode on. Later disks are made with that rule."""
    with Disks.of(root, folder).booted() as guest:
        guest.run("nostall crypt inline root on --persist")
        rule = guest.run("ls /etc/udev/rules.d/*nostall*").strip()
        root.write(rule.removeprefix("/"), guest.run(f"cat {rule}"))


@pytest.fixture(scope="module")
def installed(bookworm, certificate, scratch):
    root = bookworm[0].copy(scratch / "installed")
    print(root.run(INSTALL))
    persist_inline(root, scratch / "disks")
    return root


@pytest.fixture
def disks(installed, scratch):
    return Disks(scratch / "disks", installed.folder / roots.BOOT_LOADERS)


def test_after_an_install_and_a_reboot_the_root_is_inline(disks, bookworm):
    with disks.booted() as guest:
        assert_inline(guest, bookworm[1][0])
        assert 'nostall_crypt_module_info{loaded="rebuilt"} 1' in guest.run("nostall metrics")
        assert "dm-crypt is a rebuilt module" in guest.attempt("nostall doctor --duration 1").stdout


def test_secure_boot_loads_ours_with_the_key_enrolled(disks, bookworm, certificate):
    with disks.booted(secure_boot=True, enrolled=certificate) as guest:
        assert "[integrity]" in guest.run("cat /sys/kernel/security/lockdown")
        assert_inline(guest, bookworm[1][0])
        assert f"Sign it with /{KEY}.key" in guest.run(f"{INSTALL} --dry-run")


def test_secure_boot_opens_the_root_without_ours_once_the_key_is_gone(disks):
    with disks.booted(secure_boot=True) as guest:
        (advice,) = printed_commands(assert_stock(guest, "the kernel refused it"))[-1:]
        assert printed_commands(guest.attempt(advice).stdout) == [f"mokutil --import /{KEY}.pub"]


def test_a_kernel_argument_keeps_ours_out(disks):
    with disks.booted(arguments=f"{ROOT_VOLUME} nostall.dm_crypt=off") as guest:
        assert_stock(guest, "boot without nostall.dm_crypt=off")


def test_an_upgrade_in_the_guest_keeps_the_mode_and_a_removal_ends_it(installed, bookworm, place):
    root, (old, new) = installed.copy(place / "root"), bookworm[1]
    local_archive(root, new.packages, f"linux-source-6.1={new.version}")
    root.write("etc/initramfs-tools/conf.d/zz", "MODULES=dep\n")
    disks = Disks.of(root, place / "disks")
    with disks.booted() as guest:
        assert guest.run(COPIES)
        print(guest.run(f"apt-get install {new.packages}"))
        assert not guest.run(COPIES)
    with disks.booted(arguments="") as guest:
        assert_inline(guest, new)
        assert "nostall-inline" in guest.run(LISTINGS)
        assert new.release in guest.run("nostall crypt inline root off --persist")
        assert "nostall-inline" not in guest.run(LISTINGS)
        # The old kernel's image is from the chroot, which knew no root volume and no MODULES=dep.
        guest.run(f"update-initramfs -u -k {old.release}")
        guest.run("sed -i s/^root/renamed/ /etc/crypttab")
        print(refusal := guest.attempt(REMOVE).stdout)
        assert "would lack some of cryptroot/crypttab" in refusal
        guest.run("sed -i s/^renamed/root/ /etc/crypttab")
        print(guest.run(REMOVE))
    with disks.booted(arguments="") as guest:
        assert_nothing_left(guest)
        assert old.release in guest.run(COPIES)
        guest.run(f"apt-get purge linux-image-{old.release}")
        assert old.release not in guest.run(COPIES)


def assert_nothing_left(guest):
    module, volume = status(guest)
    assert module == {"loaded": "kernel", "wanted": False, "problems": []}
    assert volume["force_inline"] is None
    left = guest.run("find /etc /usr/lib /boot /var/cache -name '*nostall*'")
    assert left == f"{SWEEPER}\n{guest.run(COPIES)}"
    assert "nostall" not in guest.run(LISTINGS)


def test_an_upgrade_whose_source_is_missing_boots_and_says_so(installed, bookworm, place):
    root, new = installed.copy(place / "root"), bookworm[1][1]
    local_archive(root, new.packages)
    upgrade = root.run(f"apt-get install {new.packages}")
    assert f"apt cannot get linux-source-6.1={new.version}" in upgrade
    assert f"Linux {new.release} will run its own dm-crypt" in root.run("nostall crypt status")
    with Disks.of(root, place / "disks").booted() as guest:
        assert guest.run("uname -r").strip() == new.release
        advice = printed_commands(assert_stock(guest, "apt cannot get"))[-1]
    assert f"To try again: {advice}\n" in upgrade
    root.run(f"mv /srv/sources.list /etc/apt && apt-get update && {advice}")
    assert f"nostall/modules/{new.release}/dm-crypt.ko" in root.run(LISTINGS)
    assert new.release not in root.run("nostall crypt status")
    root.run(f"apt-get purge {new.packages}")
    assert root.run("ls /usr/lib/nostall/modules").split() == [bookworm[1][0].release]


def test_an_upgrade_under_the_same_name_never_keeps_the_old_module(installed, bookworm, place):
    root, old = installed.copy(place / "root"), bookworm[1][0]
    root.run(
        f"""cd /var/tmp && apt-get download linux-image-{old.release}={old.version}
        dpkg-deb --raw-extract *.deb package && rm *.deb
        sed -i 's/^Version: .*/&+fix1/' package/DEBIAN/control
        dpkg-deb -Znone --build package fixed.deb
        dpkg --install fixed.deb && rm -r package fixed.deb"""
    )
    assert "dm-crypt.ko" not in root.run("ls -R /usr/lib/nostall")
    assert "nostall/modules" not in root.run(LISTINGS)
    with Disks.of(root, place / "disks").booted() as guest:
        assert_stock(guest, f"is at version {old.version}+fix1")


def test_a_reinstalled_kernel_and_headers_that_come_late_get_a_new_module(
    installed, bookworm, place
):
    root, (old, new) = installed.copy(place / "root"), bookworm[1]
    assert "Compiling the patched" in root.run(f"apt-get reinstall linux-image-{old.release}")
    (advice,) = printed_commands(root.run("apt-get install linux-image-amd64"))
    assert advice == f"apt-get install linux-headers-{new.release} linux-headers-amd64"
    root.run(advice)
    for kernel in (old, new):
        assert f"nostall/modules/{kernel.release}/dm-crypt.ko" in root.run(LISTINGS)


def test_what_fails_or_is_killed_changes_nothing_that_a_rerun_cannot_repair(bookworm, place):
    root, release = bookworm[0].copy(place / "root"), bookworm[1][0].release
    root.run(f"apt-get install linux-source-6.1={bookworm[1][0].version} && apt-get clean")
    hook = "etc/initramfs-tools/hooks/test"
    root.write(hook, '#!/bin/sh\n[ "$1" = prereqs ] || eval "$THEN"\n')
    before, images = root.run(FINGERPRINT), root.run(IMAGES)
    fail, lose_it = "THEN='exit 1'", "THEN='rm $DESTDIR/sbin/cryptsetup'"
    # `exec` keeps the id of the shell that notes it.
    kill = "THEN='kill -KILL $VICTIM' sh -c 'VICTIM=$$ exec \"$@\"' -"
    assert "This would:" in root.run(f"{INSTALL} --dry-run")
    assert "would lack usr/sbin/cryptsetup" in root.attempt(f"{lose_it} {INSTALL}").stdout
    assert (root.run(FINGERPRINT), root.run(IMAGES)) == (before, images)

    assert root.attempt(f"{kill} {INSTALL}").returncode != 0
    assert root.run(IMAGES) == images
    root.run(INSTALL)
    assert f"nostall/modules/{release}/dm-crypt.ko" in root.run(LISTINGS)

    with_ours = root.run(FINGERPRINT), root.run(IMAGES)
    assert root.attempt(f"{fail} {REMOVE}").returncode == 2
    assert (root.run(FINGERPRINT), root.run(IMAGES)) == with_ours
    assert root.attempt(f"{kill} {REMOVE}").returncode != 0
    root.run(f"{REMOVE} && rm -rf /var/tmp/mkinitramfs*")
    assert root.run(FINGERPRINT) == before
    assert "nostall" not in root.run(LISTINGS)
    assert root.run(REMOVE) == "Nothing is installed.\n"


def test_an_image_that_would_lose_lvm_stays_and_any_other_keeps_a_copy(bookworm, place):
    root, release = bookworm[0].copy(place / "root"), bookworm[1][0].release
    image = f"/boot/initrd.img-{release}"
    root.run("apt-get install lvm2 && dpkg --remove --no-triggers lvm2 && apt-get clean")
    before = root.run(f"md5sum <{image}")
    refusal = root.attempt(INSTALL).stdout
    assert re.search("would lack .*lvm", refusal), refusal
    assert root.run(f"md5sum <{image}") == before
    before = root.run(
        re.search("first run `(.*)`", refusal)[1] + f" >/dev/null 2>&1; md5sum <{image}"
    )
    root.run(INSTALL)
    assert root.run(f"md5sum <{image}.nostall-old") == before != root.run(f"md5sum <{image}")


def test_another_distribution_gets_the_guarded_loader(bookworm, place):
    root, kernel = bookworm[0].copy(place / "root"), bookworm[1][0]
    root.run(f"apt-get install linux-source-6.1={kernel.version} && echo ID=other >/etc/os-release")
    root.run(f"{INSTALL} --release {kernel.release} --source /usr/src/linux-source-6.1.tar.xz")
    assert f"nostall/modules/{kernel.release}/dm-crypt.ko" in root.run(LISTINGS)
    assert not root.run(
        "find /etc/kernel/postinst.d /lib/modules/ -name '*nostall*' -o -name updates"
    )


def test_an_upgrade_from_0_2_0_renews_the_module_and_a_purge_removes_it(bookworm, place):
    root, kernel = bookworm[0].copy(place / "root"), bookworm[1][0]
    root.run("rm /usr/local/bin/nostall")
    root.install_nostall(RELEASE_0_2_0, place)
    root.run(INSTALL)
    persist_inline(root, place / "disks")
    shutil.rmtree(place / "disks")
    said = root.install_nostall("HEAD", place)
    assert ("Compiling the patched" in said, "lookup tables" in said) == (True, True), said
    with Disks.of(root, place / "disks").booted() as guest:
        assert_inline(guest, kernel)
    root.run("rm /etc/udev/rules.d/*nostall* && apt-get purge nostall")
    assert (
        root.run("find /etc /usr/lib /boot -name '*nostall*'") == f"{SWEEPER}\n{root.run(COPIES)}"
    )
    assert "nostall" not in root.run(LISTINGS)


def test_a_module_that_was_installed_by_hand_must_go_first(bookworm, place):
    root, folder = bookworm[0].copy(place / "root"), f"/lib/modules/{bookworm[1][0].release}"
    root.run(f"install -D {folder}/kernel/drivers/md/dm-crypt.ko {folder}/updates/dm-crypt.ko")
    (advice,) = printed_commands(root.attempt(INSTALL).stdout)
    assert "This would:" in root.run(f"{advice} && {INSTALL} --dry-run")


def test_debian_13_with_dracut(scratch, place):
    root, (old, new) = with_a_kernel("trixie", scratch)
    root.run(f"apt-get install linux-image-amd64={old.version} linux-headers-amd64={old.version}")
    print(root.run(INSTALL))
    assert "Compiling the patched" in root.run("apt-get dist-upgrade && apt-get clean")
    disks = Disks.of(root, place / "disks")
    with disks.booted() as guest:
        guest.run("nostall crypt inline root on --persist")
    with disks.booted() as guest:
        assert_inline(guest, new)
        guest.run("nostall crypt inline root off --persist")
        print(guest.run(REMOVE))
    with disks.booted() as guest:
        assert_nothing_left(guest)

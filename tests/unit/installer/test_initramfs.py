# SPDX-License-Identifier: GPL-2.0-only
"""Replacing an initramfs, on planted listings."""

import os
import subprocess
import sys

import pytest
from planting import contents, listing, plant

from nostall.errors import NostallError
from nostall.installer import initramfs, storing

DRIVERS = "usr/lib/modules/a/kernel/drivers"
VITAL = {
    "usr/sbin/cryptsetup": 7000,
    "usr/sbin/lvm": 10,
    "usr/sbin/mdadm": 10,
    "usr/sbin/dropbear": 10,
    "usr/bin/clevis-decrypt-tang": 10,
    "scripts/local-top/clevis": 10,
    "cryptroot/keyfiles/root.key": 64,
    "usr/lib/udev/bcache-register": 10,
    "usr/lib/cryptsetup/libcryptsetup-token-systemd-tpm2.so": 10,
    "secrets/any-name": 64,
}
OLD = VITAL | {
    f"{DRIVERS}/md/dm-crypt.ko": 9000,
    f"{DRIVERS}/nvme/nvme-core.ko.xz": 9000,
    f"{DRIVERS}/scsi/unused.ko": 9000,
    "usr/lib/nostall/modules/a/dm-crypt.ko": 9000,
    "usr/lib/x86_64-linux-gnu/libssl.so.3": 10,
    "usr/lib/cryptsetup": 0,
    "root-Ab12/.ssh/authorized_keys": 90,
    "etc/mdadm/mdadm.conf": 200,
    "cryptroot/crypttab": 120,
}
NEW = listing(OLD | {"cryptroot/crypttab": 130})


@pytest.fixture
def files(host, next_images):
    plant(host, {"boot/initrd.img-a": listing(OLD), "boot/initrd.img-b": listing(OLD)})
    plant(host, {"next/a": NEW, "kept": "old", "gone": "old", "loaded_modules": "nvme_core 1 0\n"})
    return {host / "kept": b"new", host / "gone": None, host / "new/folder/hook": b"#!/bin/sh\n"}


@pytest.mark.parametrize(
    ("loss", "complaint"),
    [
        (None, "failed"),
        *(({name: 0}, f"would lack {name},") for name in VITAL),
        ({f"{DRIVERS}/md/dm-crypt.ko": 0}, "would lack the module dm_crypt,"),
        ({f"{DRIVERS}/nvme/nvme-core.ko.xz": 0}, "would lack the module nvme_core,"),
        ({"root-Ab12/.ssh/authorized_keys": 0}, "would lack root/.ssh/authorized_keys,"),
        ({"cryptroot/crypttab": 60}, "would lack some of cryptroot/crypttab,"),
        ({"etc/mdadm/mdadm.conf": 60}, "would lack some of etc/mdadm/mdadm.conf,"),
    ],
)
def test_a_second_image_that_would_not_boot_undoes_everything(host, files, loss, complaint):
    plant(host, {"next/b": listing(OLD | loss)} if loss else {})
    before = contents(host)
    with pytest.raises(NostallError, match=complaint):
        storing.change(files, ["a", "b"])
    assert contents(host) == before


def test_a_loaded_module_that_has_gone_from_the_disk_is_a_loss(host, files):
    index = initramfs.KERNEL_MODULES / "a/modules.dep"
    assert index.is_relative_to(host)
    plant(host, {str(index.relative_to(host)): "kernel/drivers/md/dm-crypt.ko:\n"})
    plant(host, {"next/a": listing(OLD | {f"{DRIVERS}/nvme/nvme-core.ko.xz": 0})})
    with pytest.raises(NostallError, match="would lack the module nvme_core,"):
        initramfs.refresh(["a"])


def test_of_two_images_it_takes_the_one_that_grub_boots(host, files):
    plant(host, {"boot/initramfs-a.img": "stray", "boot/initramfs-c.img": "only"})
    names = [initramfs.image(release).name for release in "ac"]
    assert names == ["initrd.img-a", "initramfs-c.img"]


def test_what_upgrades_rename_or_no_device_uses_is_no_loss(host, files):
    gone = (f"{DRIVERS}/scsi/unused.ko", "usr/lib/x86_64-linux-gnu/libssl.so.3")
    new = listing(OLD | dict.fromkeys(gone, 0)).replace("root-Ab12", "root-Zz99")
    plant(host, {"next/a": new})
    initramfs.refresh(["a"])
    assert (host / "boot/initrd.img-a").read_text() == new


def test_a_change_that_works_replaces_files_and_images(host, files):
    storing.change(files, ["a"])
    assert ((host / "kept").read_text(), (host / "gone").exists()) == ("new", False)
    assert (host / "new/folder/hook").stat().st_mode & 0o777 == 0o755
    assert (host / "boot/initrd.img-a").read_text() == NEW
    assert len(list((host / "boot").iterdir())) == 3


def test_the_image_is_on_the_disk_before_and_after_it_gets_its_name(host, files, monkeypatch):
    image, seen = host / "boot/initrd.img-a", []
    monkeypatch.setattr(os, "sync", lambda: seen.append(image.read_text()))
    initramfs.refresh(["a"])
    assert seen[-2:] == [listing(OLD), NEW]


@pytest.mark.parametrize("line", ["update_initramfs=no", 'update_initramfs="no" # by policy'])
def test_no_image_is_made_against_the_operators_setting(host, files, line):
    plant(host, {"settings": f"{line}\n"})
    before = contents(host)
    with pytest.raises(NostallError, match="update_initramfs=no"):
        initramfs.refresh(["a"])
    assert contents(host) == before


def test_no_image_is_made_while_dpkg_is_at_work(host, files):
    plant(host, {"dpkg/lock": ""})
    hold = "import fcntl, sys; fcntl.lockf(lock := open(sys.argv[1], 'a'), 2); print(); input()"
    command = [sys.executable, "-uc", hold, host / "dpkg/lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as dpkg:
        dpkg.stdout.readline()
        with pytest.raises(NostallError, match="is at work"):
            initramfs.refresh(["a"])
        dpkg.communicate(b"\n")
    initramfs.refresh(["a"])
    assert (host / "boot/initrd.img-a").read_text() == NEW

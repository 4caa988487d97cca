# SPDX-License-Identifier: GPL-2.0-only
"""What a kernel's package decides on the server. tests/lab boots it."""

import subprocess
import sys

import pytest
from planting import plant

from nostall.errors import NostallError
from nostall.installer import program, signing
from nostall.installer.boot import grub, holding, record
from nostall.installer.boot.record import Kernel
from nostall.metrics import kernels as metric

BASE = "6.1.0-9-cloud-amd64"
OURS = Kernel(BASE, "20270101000000", "6.1.27-1", [])
ENTRIES = """function gfxmode {
}
menuentry 'Debian' --class os --unrestricted $menuentry_id_option 'simple' {
\tsavedefault
\tsearch --no-floppy --fs-uuid --set=root 1234
\techo\t'Loading Linux 6.1.0-9-cloud-amd64 ...'
\tlinux\t/@/boot/vmlinuz-6.1.0-9-cloud-amd64 root=/dev/md0 ro panic=0 -- single
\tinitrd\t/@/boot/amd-ucode.img /@/boot/initrd.img-6.1.0-9-cloud-amd64
}
"""


@pytest.mark.parametrize(
    ("installed", "newer"),
    [
        (
            {BASE: "6.1.27-1", "6.1.0-8-cloud-amd64": "6.1.25-1", "6.1.0-9-rt-amd64": "6.1.27-1"},
            None,
        ),
        ({BASE: "6.1.27-2"}, BASE),
        (
            {"6.1.0-10-cloud-amd64": "6.1.37-1", "6.1.0-10-rt-amd64": "6.1.37-1"},
            "6.1.0-10-cloud-amd64",
        ),
    ],
)
def test_ours_is_behind_any_later_version(kernels, installed, newer):
    kernels.update(installed)
    lag = record.lag_of(OURS)
    assert (lag and lag.newer) == newer


def test_a_kernel_from_a_users_tree_is_behind_whatever_comes_after_its_install(kernels):
    ours = Kernel("6.8.12", OURS.stamp, None, ["tcp"])
    plant(ours.home, {"baseline": "6.8.0-45.45"})
    kernels["6.8.0-45-generic"] = "6.8.0-45.45"
    assert not record.lag_of(ours)
    kernels["6.8.0-47-generic"] = "6.8.0-47.47"
    assert str(record.lag_of(ours)).endswith("--config /boot/config-6.8.0-47-generic --only tcp")


def test_a_rebuild_ends_the_alert(kernels):
    def behind():
        return next(each.value for each in metric.of_host() if each.name.endswith("behind"))

    assert not list(metric.of_host())
    kernels["6.1.0-10-cloud-amd64"] = "6.1.37-1"
    plant(OURS.home, {"kernel.json": OURS.as_json()})
    assert behind() == 1
    rebuilt = Kernel("6.1.0-10-cloud-amd64", "20270202000000", "6.1.37-1", [])
    plant(rebuilt.home, {"kernel.json": rebuilt.as_json()})
    assert behind() == 0


def test_the_trials_entry_keeps_the_hosts_settings_and_never_becomes_the_saved_one():
    entry = grub.entry(OURS, ENTRIES)
    assert f"/@/boot/{OURS.name}/vmlinuz root=/dev/md0 ro panic=0 panic=10 " in entry
    assert f"nostall.trial={OURS.stamp} -- single\n" in entry
    assert f"\t/@/boot/amd-ucode.img /@/boot/{OURS.name}/initrd.img\n" in entry
    assert ("--unrestricted" in entry, "savedefault" in entry) == (True, False)
    assert not grub.entry(OURS, ENTRIES.replace("\tinitrd", "\t#"))


def test_a_host_that_boots_otherwise_gets_no_trial(host):
    plant(host, {"proxmox_partitions": ""})
    with pytest.raises(NostallError, match="boots through proxmox-boot-tool"):
        grub.arm(OURS)


SECURE = {"sys/firmware/efi/efivars/SecureBoot-8be4": b"\6\0\0\0\1"}
ENROLLED = {"sys/firmware/efi/mok-variables/MokListRT": b"..owner.."}
MODULES_ONLY = b"owner" + bytes.fromhex("060a2b060104019208100102")


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        (SECURE, "mokutil --import .*signer.der"),
        ({"sys/firmware/efi/runtime": ""}, "would refuse it"),
        (SECURE | ENROLLED | {"sys/firmware/efi/efivars/dbx-1": "owner"}, "would refuse it"),
        (SECURE | {"key": "", "der": MODULES_ONLY}, "would refuse it"),
    ],
)
def test_nothing_reaches_boot_that_secure_boot_would_refuse(host, monkeypatch, files, complaint):
    monkeypatch.setattr(signing, "dkms_key", lambda _: signing.Key(f"{host}/key", host / "der"))
    plant(OURS.home, {"vmlinuz": "", "signer.der": "owner"})
    plant(host, files)
    with pytest.raises(NostallError, match=complaint):
        holding.hold(OURS)
    assert not (host / "boot").exists()


def test_the_packages_program_needs_no_library(tmp_path):
    plant(tmp_path, {"boot": program.archive("nostall.installer.boot.steps", patches=False)})
    done = subprocess.run(
        [sys.executable, "-IS", tmp_path / "boot"], capture_output=True, text=True
    )
    assert (done.returncode, "give `try`" in done.stderr) == (2, True)

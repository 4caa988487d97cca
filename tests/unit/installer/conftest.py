# SPDX-License-Identifier: GPL-2.0-only
import os
from pathlib import Path

import pytest
from planting import plant

from nostall.installer import initramfs, loaded, loader, old_images, packages, places, signing
from nostall.installer.boot import record


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """No test may reach this machine's own files."""
    for owner, names in (
        (places, ("HOME", "RECORD", "PROGRAM", "MODULES", "REFUSAL", "DOWNLOADS")),
        (loaded, ("MODULE", "KERNEL_ARGUMENTS")),
        (loader, ("EFI_VARIABLES", "PROXMOX_PARTITIONS", "KERNEL_ARGUMENTS", "XEN")),
        (packages, ("OS_RELEASE",)),
        (initramfs, ("BOOT", "BOOT_LOADER_HOOKS", "SETTINGS", "KERNEL_MODULES", "LOADED_MODULES")),
        (old_images, ("BOOT_PARAMETERS", "REPLACED", "SWEEPER")),
        (signing, ("SYS",)),
        (record, ("HOME",)),
    ):
        for name in names:
            monkeypatch.setattr(owner, name, tmp_path / name.lower())
    monkeypatch.setattr(initramfs, "DPKG_LOCK", tmp_path / "dpkg/lock")
    monkeypatch.setattr(old_images, "ROOT_OF_INIT", Path("/"))
    plant(tmp_path, {"kernel_arguments": "ro\n"})
    mask = os.umask(0o022)
    yield tmp_path
    os.umask(mask)


@pytest.fixture
def next_images(host, monkeypatch):
    """An image is its own listing, and a new one is the file of its release in this folder."""
    make = ("sh", "-c", f'cat {host}/next/"$1" >"$0"')
    monkeypatch.setattr(initramfs, "GENERATORS", [initramfs.Generator("sh", make, ("cat",), "")])
    return host / "next"


@pytest.fixture
def kernels(monkeypatch):
    """The version of each of the distribution's, by its release."""
    versions = {}

    def installed():
        return {name: packages.Package(version, True) for name, version in versions.items()}

    monkeypatch.setattr(packages, "kernels", installed)
    return versions

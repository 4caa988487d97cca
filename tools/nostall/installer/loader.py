# SPDX-License-Identifier: GPL-2.0-only
"""Whether this host boots the files in /boot, or copies of them that another tool keeps."""

from __future__ import annotations

import re
from pathlib import Path

from nostall.installer import initramfs

EFI_VARIABLES = Path("/sys/firmware/efi/efivars")
PROXMOX_PARTITIONS = Path("/etc/kernel/proxmox-boot-uuids")
KERNEL_ARGUMENTS = Path("/proc/cmdline")
XEN = Path("/proc/xen/capabilities")


def _announced(name: str) -> str:
    """systemd's loader and its stub name themselves, in UTF-16 after four bytes of attributes."""
    values = (file.read_bytes()[4:] for file in EFI_VARIABLES.glob(f"{name}-4a67b082-*"))
    return "".join(value.decode("utf-16-le", "replace").rstrip("\0") for value in values)


def _unified_image() -> str | None:
    return "a unified kernel image" if _announced("StubInfo") else None


def _copier() -> str | None:
    if PROXMOX_PARTITIONS.exists():
        return "proxmox-boot-tool"
    if (name := _announced("LoaderInfo")) and not name.startswith("GRUB"):
        return name
    # With no loader that reads /boot, the kernel itself fetches it from the EFI partition.
    if re.search(r"(^| )initrd=\\", KERNEL_ARGUMENTS.read_text(errors="replace")):
        return "the EFI partition"
    return None


def other_than_grub() -> str | None:
    """What this host boots through, if that is not plain GRUB."""
    under_xen = XEN.exists() and "control_d" in XEN.read_text()
    return _unified_image() or _copier() or ("Xen" if under_xen else None)


def keeps_its_own_initramfs() -> str | None:
    """What this host boots through, if a new image in /boot does not reach that."""
    return _unified_image() or (None if any(initramfs.BOOT_LOADER_HOOKS.glob("*")) else _copier())

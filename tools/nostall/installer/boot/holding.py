# SPDX-License-Identifier: GPL-2.0-only
"""A kernel's files in /boot: held for a trial, made an ordinary kernel, and taken out again."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.files import draft_of, duplicate, write_atomically
from nostall.installer import initramfs, old_images, signing
from nostall.installer.boot import grub
from nostall.installer.boot.record import Kernel

DKMS_HOOK = "/etc/kernel/postinst.d/dkms"


def _bootable_image(kernel: Kernel) -> bytes:
    """Signed even with Secure Boot off, which someone may turn on."""
    image, key = kernel.shipped_image.read_bytes(), signing.dkms_key(kernel.release)
    signer, enforced = kernel.signer.exists() and kernel.signer.read_bytes(), signing.secure_boot()
    if signer and signing.vouched_for(signer):
        return image
    if key.signs_kernels and (key.enrolled if enforced else process.find("sbsign")):
        return signing.signed_image(image, key)
    if not enforced:
        return image
    refusal = "Secure Boot would refuse it, as no key that this host has enrolled can sign it."
    if signer:
        key = signing.Key(str(kernel.signer), kernel.signer)
    elif key.exists and not key.signs_kernels:
        raise NostallError(
            f"{refusal} {key.certificate} is for modules only: build it with --key and "
            "--certificate."
        )
    raise NostallError(f"{refusal} {signing.enrolment(key)}")


def hold(kernel: Kernel) -> None:
    """The image comes last, and the menu has an entry only while that is there."""
    image = _bootable_image(kernel)
    drop_held(kernel)
    if process.find(DKMS_HOOK):
        process.run(DKMS_HOOK, kernel.release, kernel.image)
    models = [initramfs.image(release) for release in (platform.release(), kernel.base)]
    with contextlib.ExitStack() as undo:
        kernel.held.mkdir()
        undo.callback(drop_held, kernel)
        model = next((each for each in models if each.exists()), None)
        initramfs.make(kernel.release, kernel.held / "initrd.img", model)
        write_atomically(kernel.held / "vmlinuz", image)
        undo.pop_all()


def drop_held(kernel: Kernel) -> None:
    grub.disarm(kernel)
    shutil.rmtree(kernel.held, ignore_errors=True)


def promote(kernel: Kernel) -> None:
    """The very files that booted. A boot loader lists a kernel once its image is there."""
    duplicate(kernel.held / "initrd.img", initramfs.image(kernel.release))
    os.sync()
    duplicate(kernel.held / "vmlinuz", kernel.image)
    grub.update()
    drop_held(kernel)


def withdraw(kernel: Kernel) -> None:
    """The caller has the boot loader's hooks run."""
    drop_held(kernel)
    if kernel.confirmed:
        grub.leave_out(kernel.image)
        kernel.image.unlink()
        if process.find("linux-update-symlinks"):
            process.run("linux-update-symlinks", "remove", kernel.release, kernel.image)
    image = initramfs.image(kernel.release)
    drafts = draft_of(image), draft_of(kernel.image)  # of a killed promotion
    # update-initramfs may have made a .bak, and would delete it with a kernel of Debian's.
    for file in (image, *drafts, *old_images.of(image), Path(f"{image}.bak")):
        file.unlink(missing_ok=True)

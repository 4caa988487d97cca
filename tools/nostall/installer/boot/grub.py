# SPDX-License-Identifier: GPL-2.0-only
"""A held kernel's entry in GRUB's menu, and booting it once.

grub-reboot boots its entry for ever where GRUB cannot write, as on LVM or RAID. Our script takes
the entry only after it has cleared the flag, and the flag can be on the EFI partition.
"""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.files import write_atomically
from nostall.installer import loader
from nostall.installer.boot.record import Kernel

MENU = Path("/boot/grub/grub.cfg")
LINUX_ENTRIES = Path("/etc/grub.d/10_linux")
FLAG_FOLDERS = (Path("/boot/efi"), Path("/efi"), Path("/boot/grub"))
# GRUB overwrites a file's blocks in place, which these file systems bear.
_WRITABLE = ("fat", "ext2", "xfs")
# With these, neither the kernel nor its initramfs waits at the console after a failure.
_UNATTENDED = "panic=10 rd.shell=0 rd.emergency=reboot"
_ONCE = """\
if [ -z "${{boot_once}}" ]; then
  {modules}
  if search --no-floppy --fs-uuid --set=nostall_disk {uuid}; then
    set nostall_flag="(${{nostall_disk}}){path}"
    if [ -s "${{nostall_flag}}" ]; then
      load_env --file "${{nostall_flag}}" nostall_trial
      if [ "${{nostall_trial}}" = {name} ]; then
        set nostall_trial=
        if save_env --file "${{nostall_flag}}" nostall_trial; then
          set default={name}
        fi
      fi
    fi
  fi
fi
"""


def in_use() -> bool:
    return MENU.exists() and bool(process.find("update-grub"))


def update() -> None:
    """GRUB does not replay a journal, so the files reach the disk before the menu names them."""
    if in_use():
        os.sync()
        process.run("update-grub")
        os.sync()


def leave_out(image: Path) -> None:
    """Make the menu without an image that is still there, so that its default is never missing."""
    # In a chroot that cannot, the menu is made after the image has gone, as for Debian's kernels.
    if in_use():
        with contextlib.suppress(process.CommandError):
            hidden = 'mount --bind /dev/null "$0" && update-grub'
            process.run("unshare", "--mount", "sh", "-c", hidden, image)
        os.sync()


def lists_first(kernel: Kernel) -> bool:
    first = re.search(r"(?m)^\s*linux\s+(\S+)", _menu())
    return bool(first and first[1].endswith(kernel.image.name))


def default_is_first() -> bool:
    return 'set default="0"' in _menu()


def _menu() -> str:
    return MENU.read_text(errors="replace") if in_use() else ""


def entry(kernel: Kernel, entries: str) -> str:
    """The first of the distribution's `entries`, with our files. Empty if that is not plain."""
    if not (first := re.search(r"(?ms)^(menuentry [^\n]*)\n(.*?)^}", entries)):
        return ""
    body = re.sub(r"(?m)^\s*(savedefault|recordfail|echo\s.*)\n", "", first[2])
    body, images = re.subn(
        r"(?m)^(\s*linux\s+\S*/)vmlinuz-\S+(.*?)( -- .*)?$",
        rf"\1{kernel.name}/vmlinuz\2 {_UNATTENDED} nostall.trial={kernel.stamp}\3",
        body,
    )
    body, initrds = re.subn(
        r"(?m)^(\s*initrd\s.*/)initrd\.img-\S+$", rf"\1{kernel.name}/initrd.img", body
    )
    if not images or not initrds:
        return ""
    access = " --unrestricted" if "--unrestricted" in first[1] else ""
    # If shim refuses the image, `boot` returns.
    return (
        f"menuentry 'Linux {kernel.release} (trial)'{access} --id {kernel.name} {{\n"
        f"{body}\tboot\n\tsleep 10\n\treboot\n}}\n"
    )


def menu_part(kernel: Kernel) -> str:
    """For grub-mkconfig, whose environment the distribution's script needs."""
    if not os.access(LINUX_ENTRIES, os.X_OK):
        return ""
    ours, once = entry(kernel, process.run(LINUX_ENTRIES)), kernel.held / "once.cfg"
    return ours + once.read_text() if ours and once.exists() else ours


def _probe(target: str, folder: Path) -> list[str]:
    return process.run("grub-probe", f"--target={target}", folder).split()


def _flag(kernel: Kernel, folder: Path) -> Path:
    return folder / f"{kernel.name}.env"


def _writable_folder() -> Path:
    for folder in FLAG_FOLDERS:
        with contextlib.suppress(process.CommandError):
            usable = (folder.is_mount() or folder == MENU.parent) and os.access(folder, os.W_OK)
            if (
                usable
                and not _probe("abstraction", folder)
                and _probe("fs", folder)[0] in _WRITABLE
            ):
                return folder
    raise NostallError(
        f"GRUB cannot boot it once only, as it can write no EFI partition, nor {MENU.parent}."
    )


def arm(kernel: Kernel) -> None:
    """The flag is set last. It replaces that of any other trial."""
    if (other := loader.other_than_grub()) or not in_use():
        raise NostallError(
            f"A trial needs GRUB, and this host boots through {other or 'something else'}."
        )
    folder = _writable_folder()
    modules = [*(f"part_{name}" for name in _probe("partmap", folder)), *_probe("fs", folder)]
    inside = process.run("grub-mkrelpath", folder).strip().rstrip("/")
    script = _ONCE.format(
        modules="; ".join(f"insmod {name}" for name in modules),
        uuid=_probe("fs_uuid", folder)[0],
        path=f"{inside}/{_flag(kernel, folder).name}",
        name=kernel.name,
    )
    write_atomically(kernel.held / "once.cfg", script.encode())
    update()
    if f"set default={kernel.name}" not in _menu():
        raise NostallError(f"{LINUX_ENTRIES} makes no entry that a trial could be modelled on.")
    for flag in (file for each in FLAG_FOLDERS for file in each.glob("nostall-*.env")):
        flag.unlink()
    process.run("grub-editenv", _flag(kernel, folder), "set", f"nostall_trial={kernel.name}")
    os.sync()


def disarm(kernel: Kernel) -> None:
    for folder in FLAG_FOLDERS:
        if (flag := _flag(kernel, folder)).exists():
            flag.unlink()
    os.sync()

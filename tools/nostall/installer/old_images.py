# SPDX-License-Identifier: GPL-2.0-only
"""The initramfs images that nostall replaced, kept until a newer one has booted."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import time
from pathlib import Path

from nostall.files import Metadata, duplicate, write_atomically

REPLACED = Path("/run/nostall-replaced")
ROOT_OF_INIT = Path("/proc/1/root")
BOOT_PARAMETERS = Path("/sys/kernel/boot_params/data")
SWEEPER = Path("/etc/kernel/postrm.d/50-nostall-old")
_RAMDISK_SIZE = slice(0x21C, 0x220)
# Not .bak, which operators and update-initramfs use for copies of their own.
_SUFFIX = ".nostall-old"
# It stands alone, as the copies may outlast all else of nostall's.
_SWEEP = """#!/bin/sh
# Written by nostall: a kernel takes the old copies of its initramfs with it, which may hold keys.
# So may the drafts of a killed run.
# $2 is its image, which stays when another package has replaced this one.
cd {boot} && [ -n "$1" ] && [ ! -e "$2" ] || exit 0
rm -f "initrd.img-$1".nostall-old* "initramfs-$1.img".nostall-old* .nostall-init*
ls initr*.nostall-old* >/dev/null 2>&1 || rm -f "$0"
exit 0
"""


def _numbered(image: Path) -> dict[int, Path]:
    """The first copy's name has no number."""
    name = re.compile(re.escape(image.name + _SUFFIX) + "([0-9]*)")
    found = (name.fullmatch(file.name) for file in image.parent.glob(f"*{_SUFFIX}*"))
    return {int(each[1] or 1): image.with_name(each[0]) for each in found if each}


def of(image: Path) -> list[Path]:
    """The oldest first."""
    return [copy for _, copy in sorted(_numbered(image).items())]


def in_folder(boot: Path) -> list[Path]:
    """Of every kernel."""
    return sorted(boot.glob(f"initr*{_SUFFIX}*"))


def _booted_at() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def _has_booted(running_image: Path) -> bool:
    """Whether the size tells so. Age alone does not: after a failure, the operator boots a copy."""
    if not (running_image.exists() and BOOT_PARAMETERS.exists()):
        return False
    size = int.from_bytes(BOOT_PARAMETERS.read_bytes()[_RAMDISK_SIZE], "little")
    files = running_image, *of(running_image)
    # A boot loader may pad it to a whole word.
    fitting = [each for each in files if 0 <= size - each.stat().st_size < 4]
    return fitting == [running_image] and running_image.stat().st_mtime < _booted_at()


def drop_if_spare(running_image: Path) -> None:
    """They take a new image's room. But until this one has booted, they may be all that can."""
    if _has_booted(running_image):
        for copy in of(running_image):
            copy.unlink()


def _stamp(image: Path) -> bytes:
    status = image.stat()
    return f"{status.st_size} {status.st_mtime_ns}".encode()


def mark_replaced(image: Path) -> None:
    """Without the mark, the next run only keeps more than it must."""
    with contextlib.suppress(OSError):
        # A chroot may be a guest's disk, whose boots do not show here.
        if ROOT_OF_INIT.samefile("/"):
            write_atomically(REPLACED / image.name, _stamp(image))


def _is_ours_of_this_boot(image: Path) -> bool:
    """The operator may have put a copy back since, and a /run on disk outlasts a boot."""
    mark = REPLACED / image.name
    fresh = mark.exists() and mark.stat().st_mtime > _booted_at()
    return fresh and mark.read_bytes() == _stamp(image)


def keep(image: Path) -> Path | None:
    """Copy it under a new name before it is replaced, unless it cannot have booted."""
    last = max(_numbered(image), default=0)
    if last and _is_ours_of_this_boot(image):
        return None
    copy = Path(f"{image}{_SUFFIX}{last + 1 if last else ''}")
    duplicate(image, copy)
    return copy


def add_sweeper(boot: Path) -> None:
    """Before the first file that it may have to delete."""
    if SWEEPER.parent.is_dir():
        script = _SWEEP.format(boot=shlex.quote(str(boot)))
        write_atomically(SWEEPER, script.encode(), Metadata(mode=0o755))
        # Left empty by a power cut, it would fail each removal of a kernel.
        os.sync()


def drop_idle_sweeper(boot: Path) -> None:
    if SWEEPER.exists() and not in_folder(boot):
        SWEEPER.unlink()

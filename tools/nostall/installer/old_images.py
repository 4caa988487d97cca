# SPDX-License-Identifier: GPL-2.0-only
"""The initramfs images that nostall replaced, kept until a newer one has booted."""

from __future__ import annotations

import contextlib
import shlex
import time
from pathlib import Path

from nostall.errors import NostallError
from nostall.files import Metadata, duplicate, write_atomically

REPLACED = Path("/run/nostall-replaced")
BOOT_PARAMETERS = Path("/sys/kernel/boot_params/data")
SWEEPER = Path("/etc/kernel/postrm.d/50-nostall-old")
_RAMDISK_SIZE = slice(0x21C, 0x220)
# It stands alone, as the copies may outlast all else of nostall's.
_SWEEP = """#!/bin/sh
# Written by nostall: a kernel takes the old copies of its initramfs with it, which may hold keys.
# $2 is its image, which stays when another package has replaced this one.
cd {boot} && [ -n "$1" ] && [ ! -e "$2" ] || exit 0
rm -f "initrd.img-$1".nostall-old* "initramfs-$1.img".nostall-old*
ls initr*.nostall-old* >/dev/null 2>&1 || rm -f "$0"
exit 0
"""


def names(image: Path) -> tuple[Path, Path]:
    """Not .bak, which operators and update-initramfs use for copies of their own."""
    return Path(f"{image}.nostall-old"), Path(f"{image}.nostall-old2")


def of(image: Path) -> list[Path]:
    return list(filter(Path.exists, names(image)))


def _booted_at() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def _loaded(image: Path) -> Path | None:
    """Of the running kernel's image and its copies, the one that booted, where the size tells.

    Age alone does not: after a failure, the operator boots a copy instead.
    """
    if not (image.exists() and BOOT_PARAMETERS.exists()):
        return None
    size = int.from_bytes(BOOT_PARAMETERS.read_bytes()[_RAMDISK_SIZE], "little")
    # A boot loader may pad it to a whole word.
    fitting = [each for each in (image, *of(image)) if 0 <= size - each.stat().st_size < 4]
    return fitting[0] if len(fitting) == 1 and fitting[0].stat().st_mtime < _booted_at() else None


def _replaced_in_this_boot(image: Path) -> bool:
    """A chroot's /run outlasts a boot, so the mark's age counts too."""
    mark = REPLACED / image.name
    return mark.exists() and mark.stat().st_mtime > _booted_at()


def place_for(image: Path, *, running: bool) -> Path | None:
    """Where its copy goes, if it needs one. The first gives way only to one that has booted."""
    first, second = names(image)
    loaded = _loaded(image) if running else None
    if loaded == image or not first.exists():
        return first
    if _replaced_in_this_boot(image):
        return None
    if running and not loaded and second.exists():
        raise NostallError(
            f"nothing tells which initramfs this host booted, and {image} needs the place of a "
            f"copy, so nothing was changed. Delete {first} or {second}, whichever you did not boot."
        )
    return second


def keep(image: Path, copy: Path, *, running: bool) -> None:
    """Before it is replaced."""
    first, second = names(image)
    loaded = _loaded(image) if running else None
    # The first may no longer open the root.
    if loaded == copy == second:
        second.replace(first)
    duplicate(image, copy)
    if loaded == image:
        second.unlink(missing_ok=True)
    if SWEEPER.parent.is_dir():
        script = _SWEEP.format(boot=shlex.quote(str(image.parent)))
        write_atomically(SWEEPER, script.encode(), Metadata(mode=0o755))


def take_back(copy: Path) -> None:
    """Its image was not replaced after all, so nobody is told of it, and it may hold keys."""
    copy.unlink()
    if not any(copy.parent.glob("initr*.nostall-old*")):
        SWEEPER.unlink(missing_ok=True)


def mark_replaced(image: Path) -> None:
    """Without the mark, the next run only keeps more than it must."""
    with contextlib.suppress(OSError):
        write_atomically(REPLACED / image.name, b"")


def drop_if_spare(running_image: Path) -> None:
    """They take the room of the next kernel's image."""
    if _loaded(running_image) == running_image:
        for copy in of(running_image):
            copy.unlink()

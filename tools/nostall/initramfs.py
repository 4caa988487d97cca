# SPDX-License-Identifier: GPL-2.0-only
"""Debian's initramfs images: what they hold, and making them again without risking a boot."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.errors import NostallError
from nostall.progress import say

BOOT = Path("/boot")
BOOT_LOADER_HOOKS = Path("/etc/initramfs/post-update.d")
DPKG_LOCK = Path("/var/lib/dpkg/lock-frontend")
_PREFIX = "initrd.img-"
# A new image with less of these than the old one might not open the root volume.
_PROGRAMS = {
    "dm-crypt": r"lib/modules/.*/dm-crypt\.ko",
    "cryptsetup": r"(bin/|/systemd-)cryptsetup$",
}
# These are judged by their size, as unpacking an image would put its key files on disk.
_VOLUME_LISTS = r"(cryptroot|etc)/crypttab$|etc/cmdline\.d/.*crypt\.conf$"


class Generator(NamedTuple):
    sign: str
    make: tuple[str, ...]
    lister: tuple[str, ...]
    by_hand: str


GENERATORS = (
    Generator(
        "update-initramfs",
        ("mkinitramfs", "-o"),
        ("lsinitramfs", "-l"),
        "update-initramfs -u -k all",
    ),
    Generator("dracut", ("dracut", "--quiet"), ("lsinitrd",), "dracut --force --regenerate-all"),
)


def generator() -> Generator | None:
    found = (each for each in GENERATORS if process.find(each.sign) and process.find(each.make[0]))
    return next(found, None)


def _required() -> Generator:
    if not (found := generator()):
        raise NostallError("only initramfs-tools and dracut are supported: install one of them")
    return found


def image(release: str) -> Path:
    return BOOT / f"{_PREFIX}{release}"


def _draft(release: str) -> Path:
    """Hidden, so that no boot loader lists it."""
    return BOOT / f".nostall-{_PREFIX}{release}"


def _sizes(file: Path) -> dict[str, int]:
    """Of the files and links in an image, from a listing like that of `ls -l`."""
    listing = process.run(*_required().lister, file)
    rows = re.findall(r"(?m)^[-l]\S+ +\d+ +\S+ +\S+ +(\d+) +\S+ +\d+ +\S+ +(\S+)", listing)
    return {name: int(size) for size, name in rows}


def _losses(old: Path, new: Path) -> list[str]:
    before, after = _sizes(old), _sizes(new)
    losses = [
        name
        for name, pattern in _PROGRAMS.items()
        if any(re.search(pattern, path) for path in before)
        and not any(re.search(pattern, path) for path in after)
    ]
    lists = (path for path in before if re.search(_VOLUME_LISTS, path))
    return losses + [f"some of {path}" for path in lists if after.get(path, 0) < before[path]]


def holding(name: str) -> list[str]:
    """The releases whose image has `name` in a path."""
    if not generator():
        return []
    releases = sorted(file.name.removeprefix(_PREFIX) for file in BOOT.glob(f"{_PREFIX}*"))
    # That leaves out backups, and the images of kernels that are gone.
    installed = (each for each in releases if any(BOOT.glob(f"vmlinu[xz]-{each}")))
    return [each for each in installed if any(name in path for path in _sizes(image(each)))]


def _make_draft(release: str) -> None:
    say(f"Making {image(release)} again")
    draft = _draft(release)
    command = *_required().make, str(draft), release
    # Its warnings are for the operator. dracut would hand the unchecked draft to the boot loader.
    with process.background(*command, env={"NO_POST_UPDATE_HOOKS": "1"}, stdout=2) as maker:
        if maker.wait():
            raise NostallError(f"{command[0]} failed, so nothing was changed: repair what it says")
    if losses := _losses(image(release), draft):
        raise NostallError(
            f"a new {image(release)} would lack {' and '.join(losses)}, which the old one has, so "
            "nothing was changed. Check that /etc/crypttab names the open volumes. If the loss "
            f"is meant, first run `{_required().by_hand}`."
        )
    with draft.open("rb") as written:
        os.fsync(written.fileno())


def _discard_drafts() -> None:
    for draft in BOOT.glob(f"{_draft('').name}*"):
        draft.unlink()


@contextlib.contextmanager
def drafted(releases: Sequence[str]) -> Iterator[None]:
    """Make new images beside the old ones, which they replace if the block ends well.

    dracut alone would write over the image that boots, and delete it on a failure.
    """
    _discard_drafts()
    try:
        for release in releases:
            _make_draft(release)
        yield
        for release in releases:
            _draft(release).replace(image(release))
    finally:
        _discard_drafts()
    for release in releases if BOOT_LOADER_HOOKS.is_dir() else ():
        try:
            process.run(
                "run-parts", f"--arg={release}", f"--arg={image(release)}", BOOT_LOADER_HOOKS
            )
        except NostallError as error:
            raise NostallError(
                f"{image(release)} is new, but the boot loader may have its old copy. Repair "
                f"this, and run `{_required().by_hand}`: {error}"
            ) from None


@contextlib.contextmanager
def without_dpkg() -> Iterator[None]:
    """Hold dpkg's lock, so that no upgrade runs its hooks or makes an image meanwhile."""
    with DPKG_LOCK.open("a") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise NostallError("apt, dpkg or nostall is at work: try again when it ends") from None
        yield


def refresh(releases: Sequence[str]) -> None:
    with without_dpkg(), drafted(releases):
        pass

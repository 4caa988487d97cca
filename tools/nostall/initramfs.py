# SPDX-License-Identifier: GPL-2.0-only
"""Debian's initramfs images: what they hold, and making them again without risking a boot."""

from __future__ import annotations

import contextlib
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
_PREFIX = "initrd.img-"
# A new image that lacks one of these where the old one had it would not open the root volume.
_FOR_THE_ROOT = {"dm-crypt": r"/modules/\S+/dm-crypt\.ko", "cryptsetup": r"(?m)/\S*cryptsetup$"}


class Generator(NamedTuple):
    sign: str
    make: tuple[str, ...]
    lister: str
    by_hand: str


GENERATORS = (
    Generator(
        "update-initramfs", ("mkinitramfs", "-o"), "lsinitramfs", "update-initramfs -u -k all"
    ),
    Generator("dracut", ("dracut", "--quiet"), "lsinitrd", "dracut --force --regenerate-all"),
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


def _listing(file: Path) -> str:
    return process.run(_required().lister, file)


def holding(name: str) -> list[str]:
    """The releases whose image has `name` in a path."""
    if not generator():
        return []
    releases = sorted(file.name.removeprefix(_PREFIX) for file in BOOT.glob(f"{_PREFIX}*"))
    # That leaves out backups, and the images of kernels that are gone.
    installed = (each for each in releases if any(BOOT.glob(f"vmlinu[xz]-{each}")))
    return [release for release in installed if name in _listing(image(release))]


def _make_draft(release: str) -> None:
    say(f"Making {image(release)} again")
    draft = _draft(release)
    process.run(*_required().make, draft, release)
    before, after = (_without_ours(_listing(file)) for file in (image(release), draft))
    for name, pattern in _FOR_THE_ROOT.items():
        if re.search(pattern, before) and not re.search(pattern, after):
            raise NostallError(
                f"a new {image(release)} would lack {name}, which the old one has: "
                "check /etc/crypttab and the initramfs's configuration"
            )
    with draft.open("rb") as written:
        os.fsync(written.fileno())


def _without_ours(listing: str) -> str:
    return "\n".join(line for line in listing.splitlines() if "/nostall/" not in line)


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


def refresh(releases: Sequence[str]) -> None:
    with drafted(releases):
        pass

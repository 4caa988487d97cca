# SPDX-License-Identifier: GPL-2.0-only
"""Initramfs images: what they hold, and making them again without risking a boot."""

from __future__ import annotations

import contextlib
import fcntl
import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.errors import NostallError
from nostall.files import draft_of
from nostall.installer import old_images
from nostall.progress import say

BOOT = Path("/boot")
BOOT_LOADER_HOOKS = Path("/etc/initramfs/post-update.d")
DPKG_LOCK = Path("/var/lib/dpkg/lock-frontend")
SETTINGS = Path("/etc/initramfs-tools/update-initramfs.conf")
KERNEL_MODULES = Path("/lib/modules")
LOADED_MODULES = Path("/proc/modules")
# Any other file that a new image lacks may be what opens the root volume.
_EXPENDABLE = (
    # Libraries change their names with upgrades. cryptsetup loads these three kinds by itself.
    r"^(?!.*(libcryptsetup-token|libgcc_s|ossl-modules)).*\.so(\.|$)"
    r"|lib/(modules|firmware)/|^usr/share/|/cache/|\.cache$"
    # Ours.
    r"|nostall|bin/insmod$"
)
# These are judged by their size, as unpacking an image would put its key files on disk.
_VOLUME_LISTS = r"(cryptroot|etc)/crypttab$|etc/cmdline\.d/.*\.conf$|/mdadm\.conf$"
_LOSSES_SHOWN = 8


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
    """Debian's name, which GRUB prefers, unless there is only one with Fedora's."""
    debians, fedoras = BOOT / f"initrd.img-{release}", BOOT / f"initramfs-{release}.img"
    return fedoras if fedoras.exists() and not debians.exists() else debians


def frozen() -> bool:
    """Whether the operator has turned off the remaking of images. The settings are shell."""
    script = '[ ! -r "$0" ] || . "$0" >/dev/null; echo "$update_initramfs"'
    return process.run("sh", "-c", script, SETTINGS).strip() == "no"


def _sizes(file: Path) -> dict[str, int]:
    """Of the files and links in an image, from a listing like that of `ls -l`."""
    listing = process.run(*_required().lister, file)
    rows = re.findall(r"(?m)^[-l]\S+ +\d+ +\S+ +\S+ +(\d+) +\S+ +\d+ +\S+ +(\S+)", listing)
    # dropbear's keys are in a home folder with a random name.
    return {re.sub(r"^root-\w+/", "root/", name): int(size) for size, name in rows}


def _modules(paths: Iterable[str]) -> set[str]:
    found = (re.search(r"([^/]+)\.ko(\.\w+)?$", path) for path in paths if "nostall/" not in path)
    return {each[1].replace("-", "_") for each in found if each}


def _lost_modules(before: Iterable[str], after: Iterable[str]) -> set[str]:
    """Those that this host uses."""
    lost = _modules(before) - _modules(after)
    if LOADED_MODULES.exists():
        lost &= {"dm_crypt", *re.findall(r"(?m)^\S+", LOADED_MODULES.read_text())}
    return lost


def _losses(release: str, old: Path, new: Path) -> list[str]:
    before, after = _sizes(old), _sizes(new)
    files = {path for path in before.keys() - after.keys() if not re.search(_EXPENDABLE, path)}
    lists = (path for path in before.keys() & after.keys() if re.search(_VOLUME_LISTS, path))
    modules = _lost_modules(before, after)
    # Another kernel may have built in what the model's has as a module. For the model's own, one
    # that has gone from the disk, as after a failed DKMS build, is the worst loss of all.
    if old != image(release) and (index := KERNEL_MODULES / release / "modules.dep").exists():
        modules &= _modules(re.findall(r"(?m)^[^:\n]+", index.read_text()))
    return [
        *(f"some of {path}" for path in sorted(lists) if after[path] < before[path]),
        *sorted(files),
        *(f"the module {name}" for name in sorted(modules)),
    ]


def holding(name: str) -> list[str]:
    """The releases whose image has `name` in a path."""
    if not generator():
        return []
    releases = sorted(file.name.partition("-")[2] for file in BOOT.glob("vmlinu[xz]-*"))
    with_one = (each for each in releases if image(each).exists())
    return [each for each in with_one if any(name in path for path in _sizes(image(each)))]


def make(release: str, file: Path, model: Path | None) -> None:
    """It is refused if it lacks what the image `model` has."""
    say(f"Making an initramfs for Linux {release}")
    command = *_required().make, str(file), release
    # Its warnings are for the operator. dracut would hand the unchecked file to the boot loader.
    with process.background(*command, env={"NO_POST_UPDATE_HOOKS": "1"}, stdout=2) as maker:
        if maker.wait():
            failure = f"{command[0]} failed, so nothing was changed: repair what it says"
            if copies := " and ".join(map(str, old_images.in_folder(BOOT))):
                failure += f". If it lacks room, delete those that you do not boot of {copies}"
            raise NostallError(failure)
    if losses := _losses(release, model, file) if model else []:
        more = f" and {len(losses) - _LOSSES_SHOWN} more" if len(losses) > _LOSSES_SHOWN else ""
        raise NostallError(
            f"a new initramfs would lack {', '.join(losses[:_LOSSES_SHOWN])}{more}, which {model} "
            "has, so nothing was changed. Check that /etc/crypttab names the open volumes, and "
            f"that no package is missing. If the loss is meant, first run `{_required().by_hand}`."
        )


def _discard_drafts() -> None:
    for draft in BOOT.glob(".nostall-init*"):
        draft.unlink()


@contextlib.contextmanager
def drafted(releases: Sequence[str]) -> Iterator[None]:
    """Make new images beside the old ones, which they replace if the block ends well.

    dracut alone would write over the image that boots, and delete it on a failure.
    """
    if releases and frozen():
        raise NostallError(f"{SETTINGS} has update_initramfs=no: set it to yes")
    images = list(map(image, releases))
    # The generator of a killed run may still be writing its own.
    drafts = {each: Path(f"{draft_of(each)}.{os.getpid()}") for each in images}
    copied: dict[Path, Path] = {}
    _discard_drafts()
    try:
        if releases:
            old_images.drop_if_spare(image(platform.release()))
            old_images.add_sweeper(BOOT)
        for release in releases:
            make(release, drafts[image(release)], image(release))
        for each in images:
            if copy := old_images.keep(each):
                copied[each] = copy
        os.sync()
        yield
        for each in images:
            copied.pop(each, None)
            drafts[each].replace(each)
            old_images.mark_replaced(each)
            copies = " and ".join(map(str, old_images.of(each)))
            say(f"Once the new one has booted, you can delete {copies}.")
    finally:
        # Their images were not replaced after all, so nobody is told of them.
        for copy in copied.values():
            copy.unlink()
        _discard_drafts()
        # With no image to make, /boot may not even be mounted.
        if releases:
            old_images.drop_idle_sweeper(BOOT)
        os.sync()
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
    """Hold dpkg's lock, so that no upgrade runs its hooks or makes an image meanwhile.

    Inside a package's script, dpkg holds it for us.
    """
    if "DPKG_MAINTSCRIPT_PACKAGE" in os.environ or not DPKG_LOCK.parent.is_dir():
        yield
        return
    with DPKG_LOCK.open("a") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise NostallError("apt, dpkg or nostall is at work: try again when it ends") from None
        yield


def refresh(releases: Sequence[str]) -> None:
    with without_dpkg(), drafted(releases):
        pass

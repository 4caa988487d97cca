# SPDX-License-Identifier: GPL-2.0-only
"""What runs inside dpkg.

A kernel's hooks run `hook.pyz image|headers RELEASE`. nostall's own package runs `upgrade` from
its new code, and `hook.pyz purge` once that code has gone.
"""

from __future__ import annotations

import os
import platform
import sys

from nostall import process
from nostall.errors import NostallError
from nostall.installer import building, initramfs, old_images, packages, places, storing, system
from nostall.progress import say


def _build(release: str, images: list[str]) -> None:
    say(f"nostall: building dm-crypt for Linux {release}")
    try:
        building.check_booted(release, (storing.record() or storing.Record()).accepted_series)
        storing.change(building.files_of(building.plan(release)), images)
    except (NostallError, OSError) as error:
        failure = f"{error}\n".encode(errors="replace")
        storing.change({places.Slot(release).failure: failure}, [])
        raise


def _after_image(release: str) -> None:
    """The distribution's hook makes the initramfs next. A kernel of ours needs no module."""
    # If that replaces the image that booted, its copies are not spare.
    if release != platform.release():
        old_images.drop_if_spare(initramfs.image(platform.release()))
    if packages.OUR_MARK not in release:
        _build(release, [])


def _after_headers(release: str) -> None:
    image = packages.kernels().get(release)
    # Otherwise the image's own hook is still to come, or has done the work.
    if image and image.configured and not places.Slot(release).built_for.exists():
        _build(release, system.remade([release]))


def _upgrade() -> None:
    """A module with old patches goes first, whether or not a new one can be built."""
    outdated = [slot for slot in places.slots() if slot.outdated]
    files = system.hooks([])
    for slot in outdated:
        files |= slot.emptied()
    storing.change(files, [])
    releases = [slot.release for slot in outdated if slot.release in system.running_and_newer()]
    for release in releases:
        try:
            _build(release, system.remade([release]))
        except (NostallError, OSError) as error:
            say(f"nostall: Linux {release} will run its own dm-crypt: {error}")
            say(f"To try again: nostall kernel module --install --release {release}")
            _drop_from_image(release)
    if outdated:
        say(f"nostall: {places.STILL_LOADED}")
    if reason := system.unreached(releases):
        say(f"nostall: an initramfs may still hold the old module, as {reason}.")


def _drop_from_image(release: str) -> None:
    try:
        storing.change({}, system.remade([release]))
    except (NostallError, OSError) as error:
        say(f"nostall: its initramfs still holds the old module: {error}")


def _purge() -> None:
    with system.removal() as plan:
        plan.carry_out()


def _handle(event: str, release: str = "") -> None:
    if release:
        {"image": _after_image, "headers": _after_headers}[event](release)
    else:
        {"upgrade": _upgrade, "purge": _purge}[event]()


def main() -> None:
    os.umask(0o022)
    process.run_program(lambda: _handle(*sys.argv[1:]))

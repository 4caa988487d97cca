# SPDX-License-Identifier: GPL-2.0-only
"""What the kernel's hooks run, inside dpkg: `hook.pyz image|headers RELEASE`."""

from __future__ import annotations

import os
import sys

from nostall import initramfs, process
from nostall.errors import NostallError
from nostall.installer import building, packages, places, storing
from nostall.progress import say


def _give_module(event: str, release: str) -> None:
    slot, image = places.Slot(release), packages.kernels().get(release)
    # The image's own hook is still to come, or has done the work.
    if event == "headers" and (not image or not image.configured or slot.built_for.exists()):
        return
    # After the image's hook, the distribution's makes the initramfs.
    stale = [release] if event == "headers" and initramfs.image(release).exists() else []
    say(f"nostall: building dm-crypt for Linux {release}")
    try:
        storing.change(building.files_of(building.plan(release)), stale)
    except (NostallError, OSError) as error:
        storing.change({slot.failure: f"{error}\n".encode(errors="replace")}, [])
        raise


def main() -> None:
    os.umask(0o022)
    process.run_program(lambda: _give_module(*sys.argv[1:]))

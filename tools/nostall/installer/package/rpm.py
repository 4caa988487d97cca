# SPDX-License-Identifier: GPL-2.0-only
"""Keeping binrpm-pkg's packages from the boot's default, and from the distribution's upgrades."""

from __future__ import annotations

import re
from pathlib import Path

from nostall.errors import NostallError

NAME = "kernel-nostall"
NOTICE = (
    "An RPM has no trial boot, so installing it leaves the boot menu and its default alone. "
    "Add the kernel to the menu yourself, with someone at the console."
)


def settings(tree: Path) -> dict[str, str]:
    return {"RPMOPTS": f"--define '_rpmdir {tree.parent}' --define '_topdir {tree}/rpmbuild'"}


def edit_spec(tree: Path) -> None:
    """Under the name `kernel`, ours could hide the distribution's later ones from dnf."""
    scripts = tree / "scripts/package"
    # Before 6.6, mkspec holds the text.
    spec = scripts / ("kernel.spec" if (scripts / "kernel.spec").exists() else "mkspec")
    if NAME in (text := spec.read_text()):
        return
    text, names = re.subn(
        r"(?m)^(\t?)Name: kernel$", rf"\1Name: {NAME}\n\1Provides: installonlypkg(kernel)", text
    )
    text, posts = re.subn(r"(?m)^(\t?)%post$", rf"\1%post\n\1echo '{NOTICE}'\n\1exit 0", text)
    if (names, posts) != (1, 1):
        raise NostallError(f"{spec} is not as in the kernels that we know: use --format deb")
    spec.write_text(text.replace("-n kernel-devel", "devel"))


def finished(tree: Path) -> list[Path]:
    """Not the C library's headers, which would replace the distribution's."""
    return sorted(file for file in tree.parent.glob("*/*.rpm") if "-headers-" not in file.name)

# SPDX-License-Identifier: GPL-2.0-only
"""Where the installed files are. The scripts in files/ name the same paths."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

# Not in /var, which can be a volume that needs dm-crypt first.
HOME = Path("/usr/lib/nostall")
RECORD = HOME / "installed.json"
PROGRAM = HOME / "hook.pyz"
MODULES = HOME / "modules"
DOWNLOADS = Path("/var/cache/nostall-source")
REFUSAL = Path("/run/nostall-dm-crypt.refused")
MODPROBE_RULE = Path("/etc/modprobe.d/zz-nostall.conf")
OFF_AT_BOOT = "nostall.dm_crypt=off"

# Each one's source in files/. A kernel's hooks run in the order of their names.
SCRIPTS = {
    HOME / "load-dm-crypt": "load-dm-crypt.sh",
    MODPROBE_RULE: "modprobe.conf",
    Path("/etc/initramfs-tools/hooks/nostall"): "initramfs-tools.sh",
    Path("/usr/lib/dracut/modules.d/90nostall/module-setup.sh"): "dracut.sh",
    Path("/etc/kernel/postinst.d/50-nostall"): "image-postinst.sh",
    Path("/etc/kernel/header_postinst.d/50-nostall"): "headers-postinst.sh",
    Path("/etc/kernel/postrm.d/50-nostall"): "image-postrm.sh",
}


class Slot(NamedTuple):
    """One kernel's files: its module and the build that this is for, or why it has none."""

    release: str

    @property
    def module(self) -> Path:
        return MODULES / self.release / "dm-crypt.ko"

    @property
    def built_for(self) -> Path:
        return MODULES / self.release / "built-for"

    @property
    def failure(self) -> Path:
        return MODULES / self.release / "failure"


def slots() -> list[Slot]:
    return [Slot(folder.name) for folder in sorted(MODULES.glob("*"))]

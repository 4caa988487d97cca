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
# What the owner of an outdated module must know.
LEAK = (
    "With force_inline on, that of nostall 0.2.0 can run AES from lookup tables, whose timing "
    "leaks the key, for Adiantum and ESSIV"
)
STILL_LOADED = (
    f"A dm-crypt that is loaded stays until the next boot. {LEAK}: for such a volume, turn the "
    "mode off until then."
)

# Each one's source in files/.
SCRIPTS = {
    HOME / "load-dm-crypt": "load-dm-crypt.sh",
    MODPROBE_RULE: "modprobe.conf",
    Path("/etc/initramfs-tools/hooks/nostall"): "initramfs-tools.sh",
    Path("/usr/lib/dracut/modules.d/90nostall/module-setup.sh"): "dracut.sh",
    Path("/etc/kernel/postrm.d/50-nostall"): "image-postrm.sh",
}
# Only Debian's kernels get a module by themselves. Hooks run in the order of their names.
DEBIAN_SCRIPTS = {
    Path("/etc/kernel/postinst.d/50-nostall"): "image-postinst.sh",
    Path("/etc/kernel/header_postinst.d/50-nostall"): "headers-postinst.sh",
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

    @property
    def patches(self) -> Path:
        """The digest of those that the module has. nostall 0.2.0 wrote none."""
        return MODULES / self.release / "patches"

    @property
    def outdated(self) -> bool:
        digest = self.patches.read_text() if self.patches.exists() else None
        return self.module.exists() and digest != patches_digest()

    def emptied(self) -> dict[Path, bytes | None]:
        """The loader looks for `built_for`, so that goes first."""
        return dict.fromkeys([self.built_for, self.module, self.patches])


def slots() -> list[Slot]:
    return [Slot(folder.name) for folder in sorted(MODULES.glob("*"))]


def patches_digest() -> str:
    # Imported late: most hosts have no module, and `crypt status` should start at once.
    from nostall.kernel import manifest

    return manifest.digest("dm-crypt")

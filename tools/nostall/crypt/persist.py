# SPDX-License-Identifier: GPL-2.0-only
"""The udev rule that turns force_inline on whenever a volume is opened."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from nostall import process
from nostall.crypt.devices import Device
from nostall.errors import NostallError

RULES = Path("/etc/udev/rules.d")
UDEV_SOCKET = Path("/run/udev/control")

# The mark in udev's database keeps a later event from undoing `nostall crypt inline NAME off`.
# A device has no size until its first table is live.
RULE = """\
# Written by `nostall crypt inline --persist`, format 1. Deleting it is safe.
SUBSYSTEM!="block", GOTO="nostall_end"
KERNEL!="dm-*", GOTO="nostall_end"
ACTION=="remove", GOTO="nostall_end"
ATTR{{dm/{attribute}}}!="{pattern}", GOTO="nostall_end"
IMPORT{{db}}="NOSTALL_INLINE"
ENV{{NOSTALL_INLINE}}=="sent", GOTO="nostall_end"
ATTR{{size}}=="0", GOTO="nostall_end"
PROGRAM=="{dmsetup} message -j %M -m %m 0 force_inline on", ENV{{NOSTALL_INLINE}}="sent"
LABEL="nostall_end"
"""


def _luks_uuid(device: Device) -> str | None:
    found = re.match(r"CRYPT-LUKS[12]-([0-9a-f]{32})-", device.uuid)
    return found[1] if found else None


def rule_path(device: Device) -> Path:
    """A LUKS volume is known by its header, under any name; another volume by its name."""
    uuid = _luks_uuid(device)
    return RULES / f"90-nostall-inline-{f'luks-{uuid}' if uuid else f'name-{device.name}'}.rules"


def can_match(name: str) -> bool:
    """Any other name has something that is syntax to udev."""
    return bool(re.fullmatch(r"[\w#+.:=@-]+", name, re.ASCII))


def rule_text(device: Device, dmsetup: str) -> str:
    if uuid := _luks_uuid(device):
        return RULE.format(attribute="uuid", pattern=f"CRYPT-LUKS[12]-{uuid}-*", dmsetup=dmsetup)
    if not can_match(device.name):
        raise NostallError(
            f"a udev rule cannot match the name {device.name!r}: "
            "open the volume under a name of letters, digits and dashes"
        )
    return RULE.format(attribute="name", pattern=device.name, dmsetup=dmsetup)


def new_rule(device: Device) -> str:
    if not process.find("udevadm"):
        raise NostallError(
            "--persist needs udev: install it, or run this without --persist after each opening"
        )
    # Not from the caller's PATH: root will run this at every boot.
    dmsetup = shutil.which("dmsetup", path="/sbin:/usr/sbin:/bin:/usr/bin")
    if not dmsetup:
        raise NostallError("--persist needs dmsetup in /sbin or /usr/sbin: install it there")
    return rule_text(device, dmsetup)


def tell_udev(device: Device) -> bool:
    """Have udev read its rules and apply them to the device. False if it is not running."""
    if not UDEV_SOCKET.exists():
        return False
    try:
        process.run("udevadm", "control", "--reload", "--timeout=10")
        process.run("udevadm", "trigger", "--action=change", "--settle", device.sysfs)
    except process.CommandError:
        return False
    return True

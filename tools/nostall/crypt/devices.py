# SPDX-License-Identifier: GPL-2.0-only
"""Finding device-mapper devices, from sysfs."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from nostall.crypt import mapper
from nostall.errors import NostallError
from nostall.proc.disks import SYS_BLOCK
from nostall.text import printable


@dataclass(frozen=True)
class Device:
    name: str  # as the kernel has it: any bytes but a slash
    uuid: str
    sysfs: Path

    @property
    def label(self) -> str:
        """The name to show, by which `find` also knows it."""
        return printable(self.name)

    @property
    def kind(self) -> str | None:
        """LUKS1, LUKS2, PLAIN and so on, if cryptsetup opened it."""
        return printable(self.uuid.split("-")[1]) if self.uuid.startswith("CRYPT-") else None


def _attribute(folder: Path, name: str) -> str:
    return os.fsdecode((folder / "dm" / name).read_bytes()).removesuffix("\n")


def mapped_devices() -> list[Device]:
    devices = []
    for folder in SYS_BLOCK.glob("dm-*"):
        try:
            devices.append(Device(_attribute(folder, "name"), _attribute(folder, "uuid"), folder))
        except OSError:
            continue  # removed as we looked
    return sorted(devices, key=lambda device: device.name)


def crypt_devices() -> list[Device]:
    if not (devices := mapped_devices()):
        return []
    if os.geteuid() != 0:
        raise NostallError("device-mapper answers only to root: run this with sudo")
    # By number, as a name can have a line break in it.
    minors = re.findall(r"(?m)\t\(\d+[,:] ?(\d+)\)$", mapper.of_all_volumes("ls"))
    folders = {f"dm-{minor}" for minor in minors}
    return [device for device in devices if device.sysfs.name in folders]


def find(name: str) -> Device:
    """By its name, or as /dev/mapper/NAME."""
    volumes = crypt_devices()
    named = {each.label: each for each in volumes} | {each.name: each for each in volumes}
    if device := named.get(name.removeprefix("/dev/mapper/")):
        return device
    remedy = f"choose from {', '.join(each.label for each in volumes)}" if volumes else "none is"
    raise NostallError(f"{name!r} is not an open dm-crypt volume: {remedy}")

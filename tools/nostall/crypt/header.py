# SPDX-License-Identifier: GPL-2.0-only
"""The flags that a LUKS2 header sets at each opening."""

from __future__ import annotations

import re
from pathlib import Path

from nostall import process
from nostall.crypt.devices import Device
from nostall.errors import NostallError


def _disk_below(folder: Path) -> Path:
    """cryptsetup can put a device of its own, such as dm-integrity, between the two."""
    (below,) = (folder / "slaves").iterdir()
    uuid = below / "dm/uuid"
    if uuid.exists() and uuid.read_bytes().startswith((b"CRYPT-INTEGRITY-", b"CRYPT-SUBDEV-")):
        return _disk_below(below)
    return Path("/dev", below.name.replace("!", "/"))


def stored_flags(device: Device) -> tuple[str, ...] | None:
    """None unless the volume's own LUKS2 header is on its disk, and can be read."""
    if device.kind != "LUKS2":
        return None
    try:
        # With locks, reading a header also repairs it.
        dump = process.run("cryptsetup", "luksDump", "--disable-locks", _disk_below(device.sysfs))
    except (NostallError, OSError, ValueError):
        return None
    # The label and the subsystem stand between these two, and can hold any text.
    uuid, flags = re.search(r"(?m)^UUID:\s+(\S+)", dump), re.findall(r"(?m)^Flags:(.*)", dump)
    if not uuid or not flags or uuid[1].replace("-", "").lower() not in device.uuid.lower():
        return None
    return tuple(flags[-1].replace("(no flags)", "").split())

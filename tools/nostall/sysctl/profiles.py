# SPDX-License-Identifier: GPL-2.0-only
"""The profiles that the project ships."""

import os
import re
from pathlib import Path

from nostall.errors import NostallError
from nostall.files import data_dir

FOLDER = data_dir() / "sysctl.d"
LONG_FAT_PATH = FOLDER / "60-nostall-buffers-long-fat-path-needs-patch.conf"
COLLAPSE_LIMIT = FOLDER / "61-nostall-collapse-limit.conf"
COLLAPSE_LIMIT_KEY = "net.ipv4.tcp_collapse_max_bytes"
COLLAPSE_LIMIT_BYTES = 6 << 20
# A receive buffer above this needs the collapse limit.
HUGE_BYTES = 32 << 20

PROFILES = {
    "conservative": FOLDER / "50-nostall-buffers-conservative.conf",
    "long-fat-path": LONG_FAT_PATH,
    "collapse-limit": COLLAPSE_LIMIT,
    "http2-priority": FOLDER / "70-nostall-addon-http2-priority.conf",
    "many-connections": FOLDER / "70-nostall-addon-many-connections.conf",
}


def is_ours(file: str) -> bool:
    """Our files are numbered so that the one that should win does."""
    return bool(re.search(r"(^|/)\d\d-nostall-[^/]*$", file))


def files_of(given: str) -> list[Path]:
    """The files that a profile's name or a path stands for. The large buffers bring their limit."""
    path = PROFILES.get(given, Path(given))
    if not os.path.lexists(path):
        raise NostallError(
            f"there is no file or profile {given!r}. The profiles are {', '.join(PROFILES)}"
        )
    if path.name == LONG_FAT_PATH.name and (limit := path.with_name(COLLAPSE_LIMIT.name)).exists():
        return [path, limit]
    return [path]

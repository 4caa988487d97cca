# SPDX-License-Identifier: GPL-2.0-only
"""The profiles that the project ships."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from nostall import paths, resources
from nostall.errors import NostallError

if TYPE_CHECKING:
    from nostall.resources import Traversable

COLLAPSE_LIMIT_KEY = "net.ipv4.tcp_collapse_max_bytes"
COLLAPSE_LIMIT_BYTES = 1 << 20
# A receive buffer above this needs the collapse limit.
HUGE_BYTES = 32 << 20

# What `apply` merges settings and pipes into. It sorts last, so that they hold after a reboot.
OWN_FILE = "/etc/sysctl.d/zz-nostall.conf"

FILE_NAMES = {
    "conservative": "50-nostall-buffers-conservative.conf",
    "long-fat-path": "60-nostall-buffers-long-fat-path-needs-patch.conf",
    "collapse-limit": "61-nostall-collapse-limit.conf",
    "http2-priority": "70-nostall-addon-http2-priority.conf",
    "many-connections": "70-nostall-addon-many-connections.conf",
}


def folder() -> Traversable:
    return resources.shipped() / "sysctl.d"


def file_of(profile: str) -> Traversable:
    return folder() / FILE_NAMES[profile]


def is_ours(file: str) -> bool:
    """Our files are numbered so that the one that should win does."""
    return file == OWN_FILE or bool(re.search(r"(^|/)\d\d-nostall-[^/]*$", file))


def files_of(given: str) -> list[Traversable]:
    """The files that a profile's name or a path stands for. The large buffers bring their limit."""
    if given in FILE_NAMES:
        parent, file = folder(), file_of(given)
    elif os.path.lexists(path := paths.given(given)):
        parent, file = path.parent, path
    else:
        raise NostallError(
            f"there is no file or profile {given!r}. The profiles are {', '.join(FILE_NAMES)}"
        )
    limit = parent / FILE_NAMES["collapse-limit"]
    return [file, limit] if file.name == FILE_NAMES["long-fat-path"] and limit.is_file() else [file]

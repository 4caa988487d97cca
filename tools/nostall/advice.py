# SPDX-License-Identifier: GPL-2.0-only
"""Commands that work as printed: for this user, and this copy of nostall."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

# sudo looks for programs only in such folders.
_ON_EVERY_PATH = ("/usr/bin", "/usr/local/bin", "/bin")


class Advice(NamedTuple):
    text: str
    command: str | None = None


def own_command() -> str:
    """How to start this program again, for advice that is to be pasted into a shell."""
    started = Path(sys.argv[0]).absolute()
    if started.name == "__main__.py":
        return shlex.join([sys.executable, "-m", "nostall"])
    if started.suffix == ".pyz" or (started.is_file() and not os.access(started, os.X_OK)):
        return shlex.join([sys.executable, str(started)])
    on_path = shutil.which("nostall") == str(started)
    if on_path and (os.geteuid() == 0 or str(started.parent) in _ON_EVERY_PATH):
        return "nostall"
    return shlex.quote(str(started))

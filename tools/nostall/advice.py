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


def nostall(*words: str) -> str:
    return f"{own_command()} {shlex.join(words)}"


def as_this_user(command: str) -> str:
    """Under sudo, the shell that it will be pasted into is not root's."""
    return f"sudo {command}" if os.geteuid() == 0 and "SUDO_UID" in os.environ else command


def as_root(command: str, is_root: bool) -> str:
    return as_this_user(command) if is_root else f"sudo {command}"

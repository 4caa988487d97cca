# SPDX-License-Identifier: GPL-2.0-only
"""The commands that apply, fix and undo advise."""

import os
import shlex

from nostall.advice import own_command
from nostall.sysctl.host.facts import Target


def command(target: Target, *words: str) -> str:
    """In backquotes. Pasted into a shell, it acts on the same host or image, as the same user."""
    root = ("--root", str(target.image.folder)) if target.image else ()
    sudo = "sudo " * (os.geteuid() == 0 and "SUDO_UID" in os.environ)
    return f"`{sudo}{own_command()} {shlex.join(['sysctl', *words, *root])}`"

# SPDX-License-Identifier: GPL-2.0-only
"""Running `nostall kernel package`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from nostall.files import cache_dir

MARKS = [
    pytest.mark.long,
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root"),
]


def started(*arguments, **options):
    ccache = {"PATH": f"/usr/lib/ccache:{os.environ['PATH']}", "CCACHE_DIR": cache_dir() / "ccache"}
    command = [sys.executable, "-m", "nostall", "kernel", "package", *arguments]
    return subprocess.Popen(command, text=True, env=os.environ | ccache, **options)


def package(*arguments):
    """The packages, and what the command said."""
    with started(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as command:
        files, said = command.communicate()
    print(said)
    assert command.returncode == 0
    return list(map(Path, files.splitlines())), said


def release_of(debs):
    image = next(file for file in debs if file.name.startswith("linux-image-"))
    return image.name.split("_")[0].removeprefix("linux-image-")


def until_logged(text):
    """A script that waits for the trial's unit."""
    return f"until journalctl -b -u 'nostall-*' | grep -q '{text}'; do sleep 3; done"


def tree_of(base):
    return cache_dir() / "packages" / base / "linux"

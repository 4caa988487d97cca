# SPDX-License-Identifier: GPL-2.0-only
"""Building the kernel as a program."""

import shutil
from pathlib import Path

from nostall import process, resources
from nostall.files import cache_dir
from nostall.kernel import kconfig, manifest
from nostall.kernel.patchset import read_patches
from nostall.lab import source
from nostall.lab.build import BUILD_TOOLS, check_host, fingerprint, locked
from nostall.lab.workspace import Workspace, remove_tree

# The lab's own patches reach into arch/um, which later series have rewritten.
SERIES = "6.12"
FLAVOUR = "user-mode"


def current_program() -> Path:
    """Named after all that went into it."""
    workspace = Workspace(cache_dir() / "builds" / f"{SERIES}-{FLAVOUR}", architecture=("ARCH=um",))
    check_host(workspace.root)
    own_patches = read_patches("lab", resources.packaged("nostall.lab.user_mode", "patches"))
    patches = [*manifest.patches_of("tcp"), *own_patches]
    options = kconfig.parse_options(resources.text("nostall.lab.user_mode", "kernel.config"))
    with locked(workspace.root):
        tarball = source.debian_tarball(SERIES)
        identity = source.identity(tarball)
        program = workspace.root / "finished" / fingerprint(identity, options, patches, [])
        if not program.exists():
            process.require(*BUILD_TOOLS)
            workspace.prepare(tarball, SERIES, patches, options)
            workspace.compile([], targets=["linux"])
            remove_tree(program.parent)
            program.parent.mkdir()
            Path(shutil.copy(workspace.objects / "linux", program.parent)).rename(program)
    return program

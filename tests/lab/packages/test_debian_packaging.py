# SPDX-License-Identifier: GPL-2.0-only
"""The manual's recipe for Debian's own kernel packaging, as it is printed."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from debian_system import root as roots
from nostall.kernel import folders, patching
from nostall.process import run

ROOT = Path(__file__).parents[3]


@pytest.mark.long
@pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root")
def test_the_recipe_gives_a_patched_and_prepared_tree(tmp_path):
    manual = (ROOT / "docs/install.md").read_text()
    recipe = re.search(r"(?s)### Debian's own packaging.*?```sh\n(.*?)```", manual)[1]
    root = roots.base("bookworm").copy(tmp_path / "root")
    try:
        run(sys.executable, ROOT / "scripts/dist.py", tmp_path)
        shutil.copy(tmp_path / "nostall.pyz", root.folder / "usr/local/bin/nostall")
        root.write("usr/local/bin/sudo", '#!/bin/sh\nexec "$@"\n')
        # Not the security suite: its release is the one that patches/6.1 was made from.
        root.run("sed -i '1{p; s/^deb /deb-src /}' /etc/apt/sources.list && apt-get update")
        root.run(f"cd /srv\n{recipe}")
        (tree,) = root.folder.glob("srv/linux-*/")
        assert (tree / "debian/stamps/source_none").exists()
        assert (tree / ".pc/applied-patches").read_text().split()[-1] == "nostall.patch"
        patch = (tree / "debian/patches/nostall.patch").read_text()
        assert all(word in patch for word in ("tcp_collapse_max_bytes", "force_inline"))
        assert patching.plan(tree, folders.SUBSYSTEMS, reverse=False).changing == []
    finally:
        shutil.rmtree(root.folder)

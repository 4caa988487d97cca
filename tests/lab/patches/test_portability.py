# SPDX-License-Identifier: GPL-2.0-only
"""Each patch under the kernel's own checks, and in configurations that the lab does not boot."""

import shutil
import tempfile
from pathlib import Path

import pytest

from nostall.files import data_dir
from nostall.kernel import kconfig, linux, manifest
from nostall.kernel.folders import SUBSYSTEMS
from nostall.kernel.patchset import touched
from nostall.lab import config
from nostall.lab.apt import Apt
from nostall.lab.build import current_kernel, workspace_for
from nostall.lab.series import compiling
from nostall.lab.series.compiling import complaints
from nostall.lab.tree import sync_source
from nostall.process import CommandError, run

pytestmark = [pytest.mark.long, pytest.mark.each_series]

ARM64 = ("ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-")
FRAGMENT = data_dir() / "Kconfig.fragment"


class Tree:
    """Hard links to the lab's source. Patching replaces a file, and so leaves the lab's alone."""

    def __init__(self, series, folder):
        current_kernel(series, "lab")
        lab = workspace_for(series, "lab")
        self.source, self.originals = folder / "src", folder / "originals"
        self.patches = manifest.patches_of_series(series)
        run("cp", "--archive", "--link", lab.tree, self.source)
        shutil.copytree(lab.originals, self.originals)

    def apply(self, count):
        sync_source(self.source, self.originals, self.patches[:count], SUBSYSTEMS)

    def objects(self, *patches):
        """Those that the patches touch, and that the tree has at this stage."""
        files = linux.read(self.source, touched(self.patches))
        return compiling.objects_of(touched(patches) & set(files), files)

    def make(self, objects, *arguments):
        """Returns what it printed to either stream."""
        command = "make", "--silent", "--jobs=2", f"O={objects}", *arguments
        return run("sh", "-c", '"$@" 2>&1', "sh", *command, cwd=self.source, env={"MAKEFLAGS": ""})

    def configure(self, objects, options, *architecture):
        wanted = objects / "wanted.config"
        wanted.write_text(kconfig.format_options(options))
        self.make(objects, *architecture, f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig")
        return configuration(objects)


def configuration(objects):
    return kconfig.parse_options((objects / ".config").read_text())


@pytest.fixture(scope="module")
def tree(series):
    with tempfile.TemporaryDirectory(dir=workspace_for(series, "lab").root.parent) as scratch:
        yield Tree(series, Path(scratch))


@pytest.fixture
def options(series):
    """The lab's, less what only slows a compiler down."""
    wanted = config.FLAVOURS["lab"].options(series)
    return {name: value for name, value in wanted.items() if "DEBUG_INFO" not in name}


def test_each_patch_builds_with_no_new_warning_from_gcc_or_sparse(tree, options, tmp_path):
    def check(count, patch):
        tree.apply(count)
        # A new file has no earlier self, but its neighbours show what the headers draw.
        if not (objects := tree.objects(*([patch] if count else tree.patches))):
            return set()
        output = tree.make(tmp_path, "W=1", "C=2", f"CHECK={sparse}", *objects)
        assert output.count("sparse ran") >= len(objects), output
        assert "too many" not in output, "sparse gave up before the end"
        return complaints(output)

    # Kbuild skips a sparse that it finds too old, and says so only in passing.
    sparse = tmp_path / "sparse"
    sparse.write_text(
        '#!/bin/sh\necho "sparse ran" >&2\n'
        "exec sparse -fmax-warnings=unlimited -fmax-errors=unlimited "
        '-D__typeof_unqual__=typeof "$@"\n'
    )
    sparse.chmod(0o755)
    tree.configure(tmp_path, options)
    tree.make(tmp_path, "prepare")
    for count, patch in enumerate(tree.patches, 1):
        if found := check(count, patch):
            assert not found - check(0, patch), patch.name


def test_it_compiles_for_arm64_with_dm_crypt_built_in_and_xtsproxy_says_why_not(
    tree, options, tmp_path
):
    tree.apply(len(tree.patches))
    got = tree.configure(tmp_path, options | {"CONFIG_DM_CRYPT": "y"}, *ARM64)
    assert got["CONFIG_ARM64"] == got["CONFIG_DM_CRYPT"] == got["CONFIG_INET"] == "y"
    objects = [name for name in tree.objects(*tree.patches) if not name.startswith("arch/x86/")]
    assert not complaints(tree.make(tmp_path, *ARM64, *objects))
    if not any(patch.feature == "dm-crypt" for patch in tree.patches):
        return
    module = shutil.copytree(data_dir() / "modules/xtsproxy", tmp_path / "xtsproxy")
    with pytest.raises(CommandError) as refusal:
        tree.make(tmp_path, *ARM64, f"M={module}", "xtsproxy.o")
    assert "use plain xts(aes) on this architecture" in refusal.value.stdout


def test_it_compiles_with_dm_crypt_built_in(tree, options, tmp_path):
    tree.apply(len(tree.patches))
    assert tree.configure(tmp_path, options | {"CONFIG_DM_CRYPT": "y"})["CONFIG_DM_CRYPT"] == "y"
    assert not complaints(tree.make(tmp_path, "drivers/md/dm-crypt.o"))
    assert "__initcall" in run("nm", tmp_path / "drivers/md/dm-crypt.o")


def debians_configuration(series, folder):
    apt = Apt(folder, folder / "log", manifest.load().series[series].suite)
    apt.update()
    apt.extract(f"linux-config-{series}", folder / "files")
    (packed,) = folder.glob("files/usr/src/*/config.amd64_none_amd64.xz")
    return run("xz", "--decompress", "--stdout", packed)


@pytest.mark.parametrize("base", ["defconfig", "debian"])
def test_the_fragment_merges_and_no_option_is_lost(tree, series, base, tmp_path):
    if base == "debian":
        (tmp_path / ".config").write_text(debians_configuration(series, tmp_path / "apt"))
    tree.make(tmp_path, "olddefconfig" if base == "debian" else base)
    before = configuration(tmp_path)
    merge = "scripts/kconfig/merge_config.sh", "-y", "-O", tmp_path, tmp_path / ".config", FRAGMENT
    run("sh", *merge, cwd=tree.source, env={"MAKEFLAGS": ""})
    after = configuration(tmp_path)
    rank = {"n": 0, "m": 1, "y": 2}
    for name, value in [*before.items(), *kconfig.parse_options(FRAGMENT.read_text()).items()]:
        now = after.get(name, "n")
        assert rank[now] >= rank[value] if value in rank else now == value, name

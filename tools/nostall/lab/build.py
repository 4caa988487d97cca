# SPDX-License-Identifier: GPL-2.0-only
"""Deciding whether a kernel must be built, and publishing the finished one."""

import hashlib
import os
import platform
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from nostall import locks, process, resources
from nostall.errors import NostallError
from nostall.files import cache_dir, data_dir
from nostall.kernel import kconfig, linux, manifest
from nostall.kernel.patchset import Patch
from nostall.lab import config, debian, source
from nostall.lab.tree import lab_only
from nostall.lab.workspace import Workspace, remove_tree
from nostall.progress import say

BUILD_TOOLS = ("bc", "bison", "ccache", "depmod", "flex", "make", "pahole", "perl", "xz")
# A guest reads its modules from the build it booted, so a rebuild must not remove that at once.
BUILDS_KEPT = 4


@dataclass(frozen=True)
class Kernel:
    folder: Path

    @property
    def image(self) -> Path:
        return self.folder / "bzImage"

    @property
    def modules(self) -> Path:
        return self.folder / "lib/modules"

    @property
    def boot_modules(self) -> list[Path]:
        """Debian's images have as modules what ours have built in."""
        return sorted(self.folder.glob("boot-modules/*.ko"))


def _workspace(series: str, flavour: str, *, own: bool = False) -> Workspace:
    """A user's source has a workspace of its own, so that it costs no build of Debian's."""
    return Workspace(cache_dir() / "builds" / f"{series}-{flavour}{'-own' * own}", foreign=own)


def workspace_for(series: str, flavour: str) -> Workspace:
    """The one that the last build used."""
    return _workspace(series, flavour, own=bool(_workspace(series, flavour).own_source))


def current_kernel(series: str, flavour: str) -> Kernel:
    """Bring the last build up to date, from the source that it used."""
    return build_kernel(series, flavour, _workspace(series, flavour).own_source)


def own_modules() -> list[Path]:
    """Built outside the kernel's tree, each as FOLDER.ko. fpu_busy is for the tests alone."""
    test_aid = resources.on_disk(resources.packaged("nostall.lab", "fpu_busy"))
    return [data_dir() / "modules/xtsproxy", test_aid]


def build_kernel(series: str, flavour_name: str, own_source: Path | None) -> Kernel:
    if flavour_name == config.DEBIAN:
        return _debian_kernel(series, own_source)
    flavour = config.FLAVOURS[flavour_name]
    features = manifest.load().series_named(series).features
    patches = [*manifest.patches_of_series(series), *lab_only(series)] if flavour.patched else []
    workspace = _workspace(series, flavour.name, own=bool(own_source))
    check_host(workspace.root)
    module_files = [
        file
        for module in (own_modules() if "dm-crypt" in features else [])
        for file in (module / "Kbuild", *sorted(module.glob("*.[ch]")))
    ]

    with locked(workspace.root):
        path = own_source.resolve() if own_source else source.debian_tarball(series)
        identity = source.identity(path)
        other_series = own_source and linux.dotted(linux.release_in(path)[:2]) != series
        options = flavour.options_for_any_release() if other_series else flavour.options(series)
        name = fingerprint(identity, options, patches, module_files)
        kernel = Kernel(workspace.root / "finished" / name)
        if not kernel.folder.exists():
            process.require(*BUILD_TOOLS)
            workspace.prepare(path, series, patches, options)
            workspace.compile(module_files)
            _publish(workspace, kernel)
        os.utime(kernel.folder)
        for each in (workspace, _workspace(series, flavour.name)):
            each.remember_source(path if own_source else None)
    return kernel


@contextmanager
def prepared(series: str) -> Iterator[Workspace]:
    """The lab flavour's tree, locked and ready to compile against. No kernel is built."""
    workspace = _workspace(series, "lab")
    check_host(workspace.root)
    process.require(*BUILD_TOOLS)
    with locked(workspace.root):
        patches = [*manifest.patches_of_series(series), *lab_only(series)]
        options = config.FLAVOURS["lab"].options(series)
        workspace.prepare(source.debian_tarball(series), series, patches, options)
        workspace.make("Preparing the kernel's headers", "modules_prepare")
        yield workspace


def _debian_kernel(series: str, own_source: Path | None) -> Kernel:
    if own_source:
        raise NostallError("the flavour debian is Debian's own image: leave out --source")
    debian.check_series(series)
    workspace = workspace_for(series, config.DEBIAN)
    check_host(workspace.root)
    kernel = Kernel(workspace.root / "image")
    with locked(workspace.root):
        # An image that an earlier nostall unpacked has no usr/, and cannot build modules.
        if not (kernel.folder / "usr").exists():
            remove_tree(kernel.folder)
            debian.unpack(series, kernel.folder, workspace.log)
    return kernel


def check_host(root: Path) -> None:
    if platform.machine() != "x86_64":
        raise NostallError("the lab's guest runs this machine's own programs: use an x86-64 host")
    if not re.fullmatch(r"[\w@+./-]+", str(root)):
        raise NostallError(
            f"the kernel's makefiles cannot work in {root}: "
            "set NOSTALL_CACHE to a path without spaces or punctuation"
        )


def fingerprint(
    source_identity: str, options: kconfig.Options, patches: list[Patch], files: list[Path]
) -> str:
    digest = hashlib.sha256()
    compiler = process.run("gcc", "--version")
    code = repr([(patch.files, patch.hooks) for patch in patches])
    for text in (source_identity, compiler, kconfig.format_options(options), code):
        digest.update(text.encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _publish(workspace: Workspace, kernel: Kernel) -> None:
    """A build's folder appears and disappears by rename, so one that exists is whole."""
    partial = workspace.root / "finished.partial"
    remove_tree(partial)
    workspace.install(partial)
    kernel.folder.parent.mkdir(exist_ok=True)
    partial.rename(kernel.folder)
    by_last_use = sorted(kernel.folder.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)
    for old in by_last_use[:-BUILDS_KEPT]:
        remove_tree(old.rename(partial))


def locked(root: Path) -> AbstractContextManager[None]:
    root.mkdir(parents=True, exist_ok=True)
    return locks.held(
        root / "lock", lambda: say(f"Waiting for another build in {root}"), inherited=True
    )

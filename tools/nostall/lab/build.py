# SPDX-License-Identifier: GPL-2.0-only
"""Deciding whether a kernel must be built, and publishing the finished one."""

import contextlib
import fcntl
import hashlib
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.files import cache_dir, data_dir
from nostall.kernel import kconfig
from nostall.kernel.folders import patches_in, series_dir
from nostall.lab import config, debian, source
from nostall.lab.tree import sync_patches
from nostall.lab.workspace import Workspace, remove_tree
from nostall.progress import say

BUILD_TOOLS = ("bc", "bison", "ccache", "depmod", "flex", "make", "pahole", "patch", "perl", "xz")
# A guest reads its modules from the build it booted, so a rebuild must not remove that at once.
BUILDS_KEPT = 4
# Built outside the kernel's tree, each as FOLDER.ko. fpu_busy is for the tests alone.
MODULES = (data_dir() / "modules/xtsproxy", Path(__file__).with_name("fpu_busy"))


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


def lab_patches(series: str) -> list[Path]:
    """What the lab's kernel gets on top of the series. Users never apply these."""
    return patches_in(Path(__file__).parent / "lab-patches" / series)


def workspace_for(series: str, flavour: str) -> Workspace:
    return Workspace(cache_dir() / "builds" / f"{series}-{flavour}")


def current_kernel(series: str, flavour: str) -> Kernel:
    """Bring the last build up to date, from the source that it used."""
    return build_kernel(series, flavour, workspace_for(series, flavour).own_source)


def build_kernel(series: str, flavour_name: str, own_source: Path | None) -> Kernel:
    if flavour_name == config.DEBIAN:
        return _debian_kernel(series, own_source)
    flavour = config.FLAVOURS[flavour_name]
    patches = patches_in(series_dir(series))
    if not flavour.patched:
        patches = []
    elif not patches:
        raise NostallError(
            f"{series_dir(series)}/series lists no patch: restore it, or use --flavour stock"
        )
    else:
        patches += lab_patches(series)
    workspace = workspace_for(series, flavour.name)
    _check_host(workspace.root)
    module_files = [
        file for module in MODULES for file in (module / "Kbuild", *sorted(module.glob("*.[ch]")))
    ]
    options = flavour.options(series)

    with _locked(workspace.root):
        path = own_source.resolve() if own_source else source.debian_tarball(series)
        identity = source.identity(path)
        finished = workspace.root / "finished"
        kernel = Kernel(finished / _fingerprint(identity, options, [*patches, *module_files]))
        if not kernel.folder.exists():
            process.require(*BUILD_TOOLS)
            workspace.log.write_text("")
            workspace.use_source(path, identity, series)
            sync_patches(workspace.tree, workspace.originals, patches)
            workspace.configure(options)
            workspace.compile(module_files)
            _publish(workspace, kernel)
        os.utime(kernel.folder)
        workspace.remember_source(path if own_source else None)
    return kernel


def _debian_kernel(series: str, own_source: Path | None) -> Kernel:
    if own_source:
        raise NostallError("the flavour debian is Debian's own image: leave out --source")
    debian.check_series(series)
    workspace = workspace_for(series, config.DEBIAN)
    _check_host(workspace.root)
    kernel = Kernel(workspace.root / "image")
    with _locked(workspace.root):
        # An image that an earlier nostall unpacked has no usr/, and cannot build modules.
        if not (kernel.folder / "usr").exists():
            remove_tree(kernel.folder)
            debian.unpack(series, kernel.folder, workspace.log)
    return kernel


def _check_host(root: Path) -> None:
    if platform.machine() != "x86_64":
        raise NostallError("the lab's guest runs this machine's own programs: use an x86-64 host")
    if not re.fullmatch(r"[\w@+./-]+", str(root)):
        raise NostallError(
            f"the kernel's makefiles cannot work in {root}: "
            "set NOSTALL_CACHE to a path without spaces or punctuation"
        )


def _fingerprint(source_identity: str, options: kconfig.Options, files: list[Path]) -> str:
    digest = hashlib.sha256()
    compiler = process.run("gcc", "--version")
    for text in (source_identity, compiler, kconfig.format_options(options)):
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


@contextlib.contextmanager
def _locked(root: Path) -> Iterator[None]:
    root.mkdir(parents=True, exist_ok=True)
    with (root / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another build in {root}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        os.set_inheritable(lock.fileno(), True)
        yield

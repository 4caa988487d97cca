# SPDX-License-Identifier: GPL-2.0-only
"""The few files of a kernel's source that the patches need, cached as a tree of their own."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from nostall import locks
from nostall.files import cache_dir
from nostall.kernel import linux, manifest, state
from nostall.kernel.patchset import OPTIONAL_FOLDERS, touched
from nostall.lab import source
from nostall.lab.tree import lab_only
from nostall.lab.workspace import remove_tree
from nostall.progress import say


def needed() -> set[str]:
    # The makefiles stand for their folders, whose absence would drop a part of each patch.
    makefiles = {f"{folder}Makefile" for folder in OPTIONAL_FOLDERS}
    return makefiles.union(touched(lab_only()), *map(state.paths, manifest.load().features))


def _our_own_files() -> set[str]:
    """A new one of these is no reason to download a kernel again."""
    patches = (patch for name in manifest.load().features for patch in manifest.patches_of(name))
    return {path for patch in patches for path in patch.files}


def cached(
    key: str, fetch: Callable[[], AbstractContextManager[Path]], extra: Iterable[str] = ()
) -> Path:
    """`fetch` gives the tarball, and is called only if a file was never looked for in it."""
    root = cache_dir() / "excerpts" / key
    tree, listing = root / "linux", root / "looked-for"
    root.mkdir(parents=True, exist_ok=True)
    with locks.held(root, lambda: say(f"Waiting for another command in {root}")):
        known = set(listing.read_text().split()) if listing.exists() and tree.exists() else set()
        names = needed().union(extra)
        if not known or not names - _our_own_files() <= known:
            with fetch() as tarball:
                listing.unlink(missing_ok=True)
                remove_tree(tree)
                say(f"Reading {tarball.name}")
                linux.extract(tarball, sorted(names | known), tree)
            listing.write_text("\n".join(sorted(names | known)))
    return tree


def of(kernel_source: Path, extra: Iterable[str] = ()) -> Path:
    """A tree serves as it is."""
    if kernel_source.is_dir():
        return kernel_source
    key = source.identity(kernel_source)[:16]
    return cached(key, lambda: nullcontext(kernel_source), extra)

# SPDX-License-Identifier: GPL-2.0-only
"""Compiling only the objects that the patches touch, for the warnings that they add."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.kernel import linux, manifest
from nostall.kernel.patchset import OPTIONAL_FOLDERS, Patch, touched
from nostall.lab import config, source
from nostall.lab.tree import sync_source
from nostall.lab.workspace import Workspace

TRACEPOINTS = "net/core/net-traces.o"


def objects_of(names: Iterable[str], files: Mapping[str, str]) -> list[str]:
    """A source that one of `files` includes is no object: it stands for that file's."""
    names, objects = set(names), set()
    for name in names:
        if name.endswith(".c") and not name.startswith(OPTIONAL_FOLDERS):
            include = f'#include "{Path(name).name}"'
            includers = [path for path, text in files.items() if include in text]
            objects.update(objects_of(includers, files) or [name.removesuffix(".c") + ".o"])
    if any(name.startswith("include/trace/") for name in names):
        objects.add(TRACEPOINTS)
    return sorted(objects)


def complaints(output: str) -> set[str]:
    """Without line numbers, so that those of two versions of a file compare."""
    found = re.findall(r"(?m)^.*(?:warning|error):.*", output, re.IGNORECASE)
    return {re.sub(r":\d+", "", line) for line in found}


def new_complaints(
    kernel_source: Path, features: Sequence[str], scratch: Path
) -> dict[str, list[str]]:
    """For each feature, what gcc says under W=1 with its patches and not without them."""
    workspace = Workspace(scratch, foreign=True)
    _borrow(kernel_source, workspace)
    options = config.FLAVOURS["lab"].options_for_any_release()
    workspace.configure({name: options[name] for name in options if "DEBUG_INFO" not in name})
    workspace.make("Preparing the tree", "prepare")

    def said(patches: Sequence[Patch], objects: Sequence[str]) -> set[str]:
        sync_source(workspace.tree, workspace.originals, patches, features)
        start = workspace.log.stat().st_size
        failure = set()
        try:
            workspace.make(f"Compiling {' '.join(objects)}", "--keep-going", "W=1", *objects)
        except NostallError:
            failure = {"error: make failed"}
        output = workspace.log.read_bytes()[start:].decode(errors="replace")
        stops = set(re.findall(r"(?m)^make.*: \*\*\* No rule.*", output))
        return complaints(output.replace(f"{workspace.tree}/", "")) | stops | failure

    news = {}
    for feature in features:
        patches = manifest.patches_of(feature)
        sync_source(workspace.tree, workspace.originals, patches, features)
        objects = objects_of(touched(patches), linux.read(workspace.tree, touched(patches)))
        if found := said(patches, objects):
            added = {path.removesuffix(".c") + ".o" for patch in patches for path in patch.files}
            before = said([], [name for name in objects if name not in added])
            # What does not compile unpatched either has still not been compiled.
            found -= {line for line in before if "error:" not in line}
        news[feature] = sorted(found)
    return news


def _borrow(kernel_source: Path, workspace: Workspace) -> None:
    """A tree is not copied: links to its files serve, and a patch replaces only the link."""
    if not kernel_source.is_dir():
        source.unpack(kernel_source, source.series_for(kernel_source), workspace.tree)
        return
    ignore = shutil.ignore_patterns(".git")
    shutil.copytree(
        kernel_source, workspace.tree, symlinks=True, ignore=ignore, copy_function=os.symlink
    )
    if (workspace.tree / ".config").exists() or (workspace.tree / "include/config").exists():
        process.run("make", "mrproper", cwd=workspace.tree, env={"MAKEFLAGS": ""})

# SPDX-License-Identifier: GPL-2.0-only
"""Which modules a kernel has, and which of them are there when the loader runs at boot."""

from __future__ import annotations

import re
from typing import NamedTuple

from nostall.sysctl.root import Root

_LOAD_FOLDERS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_NAME = re.compile(r"([^/\s]+)\.ko")


class Modules(NamedTuple):
    available: frozenset[str] | None = None  # networking only; None without the kernel's lists
    at_boot: frozenset[str] = frozenset()


def read(root: Root, release: str | None) -> Modules:
    listed = _listed_for_boot(root)
    folder = f"/lib/modules/{release}"
    if not root.has(f"{folder}/modules.dep"):
        folder = f"/usr{folder}"
    if not release or not root.has(f"{folder}/modules.dep"):
        return Modules(None, frozenset(listed))
    built_in = _names(root.text(f"{folder}/modules.builtin"))
    available, at_boot = set(built_in), built_in | listed
    for line in root.text(f"{folder}/modules.dep").splitlines():
        # Drivers are most of the file, and have no keys or algorithms that we ask about.
        if not line.startswith(("kernel/drivers/", "kernel/sound/")):
            module, _, needs = line.partition(":")
            available |= (name := _names(module))
            if name & listed:
                at_boot |= _names(needs)
    return Modules(frozenset(available), frozenset(at_boot))


def _names(text: str) -> set[str]:
    return {name.replace("-", "_") for name in _NAME.findall(text)}


def _listed_for_boot(root: Root) -> set[str]:
    files = {"modules": "/etc/modules"}
    for prefix in _LOAD_FOLDERS:
        for name in root.names_in(folder := f"{prefix}/modules-load.d"):
            if name.endswith(".conf"):
                files.setdefault(name, f"{folder}/{name}")
    return {
        name.replace("-", "_")
        for file in files.values()
        for name in re.findall(r"(?m)^[ \t]*([\w-]+)", root.text(file))
    }

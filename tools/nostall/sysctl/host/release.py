# SPDX-License-Identifier: GPL-2.0-only
"""What a kernel's name, and the files that come with it, tell of a kernel that is not running."""

from __future__ import annotations

import re

from nostall.sysctl.files.root import Root

_DISTRIBUTIONS = re.compile(
    r"(-\d+|\.deb\d+\.\d+|\+deb\d+(\+\d+)?|\+bpo|\.\d+)(-(cloud|rt))?-(amd64|arm64)"  # Debian
    r"|-\d+-(generic(-64k)?|lowlatency|aws|azure|gcp|gke|kvm|oracle|pve)"  # Ubuntu, Proxmox
    r"|\.(el|fc|amzn)\d+(_\d+)*(uek)?\.(x86_64|aarch64)"
)


def installed(root: Root, wanted: str | None) -> str | None:
    """The newest kernel under /lib/modules that is `wanted`, or of that series."""
    releases = [
        name
        for name in (*root.names_in("/lib/modules"), *root.names_in("/usr/lib/modules"))
        if re.match(r"\d{1,3}\.\d{1,3}(?!\d)", name)
        and (not wanted or re.match(rf"{re.escape(wanted)}(?!\d)", name))
    ]
    return max(releases, key=lambda name: [*map(int, re.findall(r"\d+", name))], default=None)


def point(name: str, description: str) -> int | None:
    """The 176 of 6.1.176, or None for a bare series.

    Debian 12 and Ubuntu call each point release X.Y.0, and give the true one in a `description`:
    the head of the configuration, or `uname -v`.
    """
    if not (found := re.match(r"(\d+\.\d+\.)(\d{1,4})", name)):
        return None
    described = re.search(rf" {re.escape(found[1])}(\d{{1,4}})", description)
    return int(found[2]) or (int(described[1]) if described else 0)


def has_backports(name: str) -> bool:
    """EL's kernels take keys from far newer ones. Nobody else keeps 4.18 or 5.14 alive."""
    return bool(re.search(r"^(4\.18|5\.14)(?!\d)|\.el\d", name))


def is_patched(root: Root, name: str) -> bool | None:
    """None if nothing tells. Debian ships a stub for System.map, and Ubuntu hides its own."""
    symbols = root.text(f"/boot/System.map-{name}")
    if " tcp_rcv_established\n" in symbols:
        return "tcp_collapse_slice" in symbols
    found = _DISTRIBUTIONS.search(name)
    return False if found and found.end() == len(name) and "nostall" not in name else None

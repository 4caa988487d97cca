# SPDX-License-Identifier: GPL-2.0-only
"""dm-crypt volumes of the running kernel, through dmsetup. Keys travel on pipes only."""

from pathlib import Path

from nostall import process
from nostall.crypt.table import CryptTable

XTSPROXY_PARAMETERS = Path("/sys/module/xtsproxy/parameters")


def read_table(name: str) -> CryptTable:
    return CryptTable.parse(process.run("dmsetup", "table", "--showkeys", name))


def replace_table(name: str, table: CryptTable) -> None:
    """Swap the table under running I/O. Not for a volume that holds this program's files."""
    process.run("dmsetup", "reload", name, stdin=table.line())
    try:
        process.run("dmsetup", "suspend", name)
    finally:
        process.run("dmsetup", "resume", name)


def device_node(name: str) -> Path:
    # Without udev, as in the lab's guest, nothing else makes the node.
    process.run("dmsetup", "mknodes", name)
    return Path("/dev/mapper", name)


def path_counts(name: str) -> dict[str, int]:
    """How many requests took each of force_inline's paths. Empty without that option."""
    fields = (word.partition("=") for word in process.run("dmsetup", "status", name).split())
    return {path: int(count) for path, _, count in fields if count.isdigit()}


def xtsproxy_counts() -> dict[str, int]:
    """Cipher requests by route, over all of xtsproxy's users. Zero if it is not loaded."""
    counters = {route: XTSPROXY_PARAMETERS / f"{route}_requests" for route in ("aesni", "generic")}
    return {
        route: int(file.read_text()) if file.exists() else 0 for route, file in counters.items()
    }

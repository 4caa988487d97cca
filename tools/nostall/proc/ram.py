# SPDX-License-Identifier: GPL-2.0-only
"""How much memory this machine has."""

import os


def memory_pages() -> int:
    return os.sysconf("SC_PHYS_PAGES")


def total_ram() -> int:
    """In bytes."""
    return memory_pages() * os.sysconf("SC_PAGE_SIZE")

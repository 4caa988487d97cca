# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.kernel.folders import (
    DEFAULT_SERIES,
    SUBSYSTEMS,
    nearest,
    patches_for,
    patches_in,
    series_dir,
    shipped,
    touched_files,
)
from nostall.lab.generating import lab_patches

__all__ = [
    "DEFAULT_SERIES",
    "SUBSYSTEMS",
    "lab_patches",
    "nearest",
    "patches_for",
    "patches_in",
    "series_dir",
    "shipped",
    "touched_files",
]

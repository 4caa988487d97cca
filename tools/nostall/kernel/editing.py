# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.editing import create_tree, export_patches, stale_files, write_patches
from nostall.lab.git import PLAIN_GIT

__all__ = ["PLAIN_GIT", "create_tree", "export_patches", "stale_files", "write_patches"]

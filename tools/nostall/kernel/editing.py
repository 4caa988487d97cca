# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.editing import PLAIN_GIT, create_tree, export_patches, stale_files, write_patches

__all__ = ["PLAIN_GIT", "create_tree", "export_patches", "stale_files", "write_patches"]

# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.workspace import Workspace, drop_unfinished_targets, remove_tree

__all__ = ["Workspace", "drop_unfinished_targets", "remove_tree"]

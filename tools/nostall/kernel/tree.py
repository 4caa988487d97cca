# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.kernel.diffs import MisfitError, apply_patches
from nostall.lab.tree import ABSENT, sync_patches

__all__ = ["ABSENT", "MisfitError", "apply_patches", "sync_patches"]

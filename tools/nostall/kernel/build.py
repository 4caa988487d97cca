# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.build import (
    BUILD_TOOLS,
    BUILDS_KEPT,
    Kernel,
    build_kernel,
    current_kernel,
    workspace_for,
)

__all__ = [
    "BUILDS_KEPT",
    "BUILD_TOOLS",
    "Kernel",
    "build_kernel",
    "current_kernel",
    "workspace_for",
]

# SPDX-License-Identifier: GPL-2.0-only
"""The commands that build and boot kernels, and maintain the patches. Not in nostall.pyz."""

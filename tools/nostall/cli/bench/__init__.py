# SPDX-License-Identifier: GPL-2.0-only
"""The commands that measure, and those that show their results. Not in nostall.pyz."""

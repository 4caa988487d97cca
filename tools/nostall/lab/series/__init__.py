# SPDX-License-Identifier: GPL-2.0-only
"""Generating, editing and refreshing the patches of each kernel series."""

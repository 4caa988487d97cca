# SPDX-License-Identifier: GPL-2.0-only
"""Showing what `nostall try --out` saved."""

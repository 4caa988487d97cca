# SPDX-License-Identifier: GPL-2.0-only
"""Sysctl files: their syntax, where they come from, and reading and writing them."""

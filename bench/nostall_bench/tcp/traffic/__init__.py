# SPDX-License-Identifier: GPL-2.0-only
"""The traffic that a row drives, and the programs that make it."""

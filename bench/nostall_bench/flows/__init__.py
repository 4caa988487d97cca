# SPDX-License-Identifier: GPL-2.0-only
"""A measurement of `nostall flows` and `doctor`, which prints its figures and saves no result."""

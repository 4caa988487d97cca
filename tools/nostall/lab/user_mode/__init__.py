# SPDX-License-Identifier: GPL-2.0-only
"""The TCP patches as User-Mode Linux: an ordinary process, whose kernel code meets a real CPU."""

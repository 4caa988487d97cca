# SPDX-License-Identifier: GPL-2.0-only
"""Judging what was sampled. Nothing here reads the machine."""

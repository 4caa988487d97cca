# SPDX-License-Identifier: GPL-2.0-only
"""Sysctl profiles and live values."""

# SPDX-License-Identifier: GPL-2.0-only
"""The figures, tables and plots of a TCP result."""

# SPDX-License-Identifier: GPL-2.0-only
"""Statistics, comparison, tables, CSV and HTML. All are made from saved results alone."""

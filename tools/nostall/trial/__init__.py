# SPDX-License-Identifier: GPL-2.0-only
"""Proving a change on the operator's own load: paired runs with it and without."""

# SPDX-License-Identifier: GPL-2.0-only
"""Namespaces, netem, the sending daemon and its reader, for any harness."""

# SPDX-License-Identifier: GPL-2.0-only
"""Reading /proc and /sys: counters, namespaces, processes and cgroups."""

# SPDX-License-Identifier: GPL-2.0-only
"""From a job and a host to a sysctl file."""

# SPDX-License-Identifier: GPL-2.0-only
"""From samples to a verdict. Nothing here reads the machine, so that recordings replay."""

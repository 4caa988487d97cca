# SPDX-License-Identifier: GPL-2.0-only
"""From kernel source to a patched, bootable build."""

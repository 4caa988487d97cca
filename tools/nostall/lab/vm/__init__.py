# SPDX-License-Identifier: GPL-2.0-only
"""Running a command under a built kernel, in QEMU."""

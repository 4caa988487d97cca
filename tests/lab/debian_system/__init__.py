# SPDX-License-Identifier: GPL-2.0-only
"""A whole Debian system, to change in a chroot and to boot through UEFI."""

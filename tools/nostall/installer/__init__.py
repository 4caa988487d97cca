# SPDX-License-Identifier: GPL-2.0-only
"""The rebuilt dm-crypt.ko as part of a Debian system: installed, kept up, and removed.

The module stays where depmod does not look, and modprobe only tries it before the distribution's.
So whichever of our files is missing, stale or half-written, dm-crypt still loads.
"""

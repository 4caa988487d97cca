# SPDX-License-Identifier: GPL-2.0-only
"""The user's own kernel: patching its source, and rebuilding its dm-crypt."""

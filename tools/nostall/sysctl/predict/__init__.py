# SPDX-License-Identifier: GPL-2.0-only
"""What the loaders, and the services after them, make of the files."""

# SPDX-License-Identifier: GPL-2.0-only
"""What holds a host's TCP connections down."""

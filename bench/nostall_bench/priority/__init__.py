# SPDX-License-Identifier: GPL-2.0-only
"""What the HTTP/2 priority profile does for an urgent response."""

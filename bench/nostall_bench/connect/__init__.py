# SPDX-License-Identifier: GPL-2.0-only
"""How long connect() takes as the ports to one destination fill."""

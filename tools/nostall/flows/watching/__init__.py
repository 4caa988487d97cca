# SPDX-License-Identifier: GPL-2.0-only
"""Reading a host's connections, and what surrounds them. Nothing here decides anything."""

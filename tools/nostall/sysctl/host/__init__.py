# SPDX-License-Identifier: GPL-2.0-only
"""The running kernel, or an image of a host: its release, modules, services and live values."""

# SPDX-License-Identifier: GPL-2.0-only
"""Tools for building, booting and observing kernels with the nostall patches."""

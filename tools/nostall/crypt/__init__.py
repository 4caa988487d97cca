# SPDX-License-Identifier: GPL-2.0-only
"""dm-crypt volumes."""

# SPDX-License-Identifier: GPL-2.0-only
"""Many hosts' audits, summed up."""

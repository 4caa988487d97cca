# SPDX-License-Identifier: GPL-2.0-only
"""`kernel package`: from a distribution's source and configuration to packages, with no root."""

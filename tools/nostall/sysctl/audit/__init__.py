# SPDX-License-Identifier: GPL-2.0-only
"""From a prediction to findings, less those that are waived."""

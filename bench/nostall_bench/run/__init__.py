# SPDX-License-Identifier: GPL-2.0-only
"""Running any harness, here or in the lab, and leaving the machine as it was."""

# SPDX-License-Identifier: GPL-2.0-only
"""What `try` and the harnesses share: the machine that was measured, and the statistics."""

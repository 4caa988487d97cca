# SPDX-License-Identifier: GPL-2.0-only
"""One screen of the other commands' verdicts."""

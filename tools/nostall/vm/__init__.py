# SPDX-License-Identifier: GPL-2.0-only
"""Released names. The code is in nostall.lab.vm."""

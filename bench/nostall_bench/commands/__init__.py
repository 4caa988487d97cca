# SPDX-License-Identifier: GPL-2.0-only
"""What each command costs, on a usual input and on a larger one."""

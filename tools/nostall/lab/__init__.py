# SPDX-License-Identifier: GPL-2.0-only
"""Our own kernels: their sources, configurations and builds, and the VM that runs them."""

# SPDX-License-Identifier: GPL-2.0-only
"""What audit and fix cost: `python -m nostall_bench.sysctl.speed`."""

from nostall_bench.commands.__main__ import of_this_copy

if __name__ == "__main__":
    of_this_copy("sysctl audit", "sysctl fix")

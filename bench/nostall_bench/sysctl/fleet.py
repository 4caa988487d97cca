# SPDX-License-Identifier: GPL-2.0-only
"""What a summary of many hosts costs: `python -m nostall_bench.sysctl.fleet`."""

from nostall_bench.commands.__main__ import of_this_copy

if __name__ == "__main__":
    of_this_copy("sysctl summary")

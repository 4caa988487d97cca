# SPDX-License-Identifier: GPL-2.0-only
"""What tcp_notsent_lowat saves: the sender's memory on a long path."""

from nostall_bench.sendbuf.scenario import run
from nostall_bench.sendbuf.settings import KEY, SendbufSettings
from nostall_bench.sendbuf.summary import GOODPUT, MEMORY, series, verdict

__all__ = ["GOODPUT", "KEY", "MEMORY", "SendbufSettings", "run", "series", "verdict"]

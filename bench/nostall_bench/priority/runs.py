# SPDX-License-Identifier: GPL-2.0-only
"""A run of the priority harness."""

from nostall_bench.run.rounds import RoundRun
from nostall_bench.schema import Positive


class Run(RoundRun):
    sysctls: dict[str, str]
    urgent_seconds: float
    bulk_bytes_ahead: int
    bulk_bytes: int
    seconds: Positive

# SPDX-License-Identifier: GPL-2.0-only
"""A run of the sendbuf harness."""

from typing import Annotated

from nostall_bench.net import reader
from nostall_bench.run.rounds import RoundRun
from nostall_bench.schema import NOT_EMPTY, Signed


class Sample(reader.Sample):
    # Against the idle machine, whose own sockets can free some meanwhile.
    memory_bytes: Signed


class Run(RoundRun):
    sysctls: dict[str, str]
    samples: Annotated[list[Sample], NOT_EMPTY]

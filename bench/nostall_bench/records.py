# SPDX-License-Identifier: GPL-2.0-only
"""What every result holds. Each harness has the type of its own runs."""

from collections.abc import Generator
from typing import Any, Generic, NotRequired, TypedDict, TypeVar

from nostall.trace.bpftrace import Bucket
from nostall_bench.schema import Count

FORMAT_VERSION = 1

Run = TypeVar("Run")
# What a harness yields: the runs since its last batch, and the reason for all that cannot run.
Batches = Generator[tuple[list[Run], dict[str, str]], None, None]


class Environment(TypedDict):
    host: str
    kernel: str
    kernel_build: str
    cpu: str
    cpus: Count
    memory_bytes: int
    clock: str
    accelerator: str | None
    nostall: str
    label: NotRequired[str]
    flavour: NotRequired[str]
    build: NotRequired[str]


class Result(TypedDict, Generic[Run]):
    format_version: int
    harness: str
    started: str
    environment: Environment
    # The harness's settings class gives these their types: see `Settings.of`.
    settings: dict[str, object]
    runs: list[Run]
    skipped: dict[str, str]


# For shared code, which never looks into a run.
AnyResult = Result[Any]


class Stall(TypedDict):
    at: float
    ns: int


class Latency(TypedDict):
    """What one of the harnesses' bpftrace scripts saw."""

    histogram: list[Bucket]
    longest_ns: int | None
    total_ns: NotRequired[int]
    longest_above_ns: NotRequired[int]
    longest_within_ns: NotRequired[int]
    stalls: NotRequired[list[Stall]]

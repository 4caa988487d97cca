# SPDX-License-Identifier: GPL-2.0-only
"""A run of the TCP harness, and one across a real path."""

from collections.abc import Sequence
from typing import Annotated, NotRequired, TypedDict, cast

from nostall_bench import schema
from nostall_bench.net.reader import Sample
from nostall_bench.net.transfer import Interval
from nostall_bench.records import Latency, Result
from nostall_bench.schema import NOT_EMPTY, Count, Rule, Signed, WrongFieldError
from nostall_bench.tcp.rows import Trigger, Workload
from nostall_bench.tcp.settings import Cell


class SavedRow(TypedDict):
    """The fields of a `Row` that reports use. The file has them all."""

    name: str
    workload: Workload
    trigger: Trigger
    rtt_ms: float
    rate_mbit: int
    observed: bool


class SavedCell(TypedDict):
    row: SavedRow
    column: str
    limit: int
    repeat: int


class Script(TypedDict):
    segments: Count
    flood_ns: int
    last_segment_ns: int


class Bystander(TypedDict):
    worst_ns: int
    round_trips: int
    worst_wake_ns: NotRequired[int]
    lost: NotRequired[int]


class HeldBy(TypedDict):
    # Shares of the time. Each is the difference of two coarse counts, so it can dip below 0.
    send_buffer: Signed
    cpu: Signed
    window_bytes: float


class Traffic(TypedDict):
    """What the workload itself saw."""

    samples: NotRequired[Sequence[Interval]]
    script: NotRequired[Script]
    held_by: NotRequired[HeldBy]


class Observed(Traffic):
    sysctls: dict[str, str]
    counters: dict[str, int]
    latency: NotRequired[Latency]


class _CellRun(Observed):
    cell: SavedCell
    sender_counters: dict[str, int]
    # From /proc/uptime, which rounds, so an idle machine's can dip below 0.
    busy_seconds: Signed
    bystander: NotRequired[Bystander]


def reader_samples(run: Traffic) -> Sequence[Sample]:
    """Empty unless the workload was the reader."""
    samples = run.get("samples", ())
    return cast(Sequence[Sample], samples) if samples and "phase" in samples[0] else ()


def _check_reader(run: Traffic) -> None:
    if "samples" not in run:
        raise WrongFieldError("is missing", "samples")
    schema.read(Annotated[list[Sample], NOT_EMPTY], run["samples"], "samples")


def _check_parts(run: _CellRun) -> None:
    """A row says which of the optional parts its runs have."""
    row = schema.read(Cell, run["cell"], "cell").row
    for part, needed in (
        ("script", row.scripted),
        ("samples", not row.scripted),
        ("held_by", row.compares_profiles and row.workload == "iperf3"),
        ("latency", row.observed),
        ("bystander", row.observed and not row.scripted),
    ):
        if needed and part not in run:
            raise WrongFieldError("is missing", part)
    if row.workload == "reader" or reader_samples(run):
        _check_reader(run)


Run = Annotated[_CellRun, Rule(_check_parts)]
PathRun = Annotated[Observed, Rule(_check_reader)]


def check_path(result: Result[PathRun]) -> None:
    if len(result["runs"]) != 1:
        raise WrongFieldError("must hold one run", "runs")

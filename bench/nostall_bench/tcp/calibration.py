# SPDX-License-Identifier: GPL-2.0-only
"""Finding the largest limit that keeps every stall within a budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.console import RenderableType

from nostall.sysctl.files.profiles import COLLAPSE_LIMIT_KEY
from nostall.units import show_ns
from nostall_bench.records import Batches, Result
from nostall_bench.report import tables
from nostall_bench.tcp import scenario
from nostall_bench.tcp.rows import MIB, Row
from nostall_bench.tcp.runs import Run
from nostall_bench.tcp.settings import CALIBRATION_TRIALS, DEFAULT_LIMIT, CalibrationSettings, Cell

SMALLEST, LARGEST = 512 << 10, 64 * MIB
GRAIN = 64 << 10
CLOSE_ENOUGH = 0.8
AIM = 0.92


@dataclass(frozen=True)
class Trial:
    limit: int
    whole_ns: int | None
    slice_ns: int | None

    @property
    def longest_ns(self) -> int:
        return max(self.whole_ns or 0, self.slice_ns or 0)


def cells_for(limit: int) -> list[Cell]:
    """Overflow a buffer just under the limit, which collapses whole, and one well above it.

    Tiny overlapping segments make the slowest collapse that we know of, and do so every time.
    """
    # A socket collapses when it holds up to one packet more than its buffer.
    whole = Row("whole", limit - GRAIN // 2, "overlaps")
    return [Cell(whole, "off", limit), Cell(Row("sliced", 2 * limit, "runs"), "ours", limit)]


def trials(runs: Sequence[Run]) -> list[Trial]:
    found: dict[int, dict[str, int | None]] = {}
    for run in runs:
        longest = found.setdefault(run["cell"]["limit"], {})
        if run["counters"].get("TcpExtTCPRcvCollapsed") and "latency" in run:
            longest[run["cell"]["row"]["name"]] = run["latency"]["longest_ns"]
    return [Trial(limit, each.get("whole"), each.get("sliced")) for limit, each in found.items()]


def best(tried: Sequence[Trial], budget_ns: int) -> Trial | None:
    fitting = [trial for trial in tried if trial.whole_ns and trial.longest_ns <= budget_ns]
    return max(fitting, key=lambda trial: trial.limit, default=None)


def search(budget_ns: int, run: Callable[[list[Cell]], Iterable[Run]]) -> Iterator[Run]:
    """A collapse takes time in proportion to the limit, so each trial aims the next."""
    runs: list[Run] = []
    limit = DEFAULT_LIMIT
    for _ in range(CALIBRATION_TRIALS):
        for record in run(cells_for(limit)):
            runs.append(record)
            yield record
        tried = trials(runs)
        if not tried[-1].whole_ns or CLOSE_ENOUGH <= tried[-1].longest_ns / budget_ns <= 1:
            return
        aimed = int(limit * AIM * budget_ns / tried[-1].longest_ns) // GRAIN * GRAIN
        limit = min(max(aimed, SMALLEST), LARGEST)
        if limit in (trial.limit for trial in tried):
            return


def calibrate(settings: CalibrationSettings) -> Batches[Run]:
    return scenario.in_batches({"ours"}, search(settings.budget_ns, scenario.run))


def render(result: Result[Run]) -> list[RenderableType]:
    rows = [
        (f"{each.limit} bytes", show_ns(each.whole_ns or None), show_ns(each.slice_ns or None))
        for each in trials(result["runs"])
    ]
    return [tables.table(("Limit", "Stall at the limit", "Stall above it"), rows)]


def verdict(result: Result[Run]) -> list[str]:
    budget_ns, tried = CalibrationSettings.of(result).budget_ns, trials(result["runs"])
    if not tried:
        return []
    budget = f"{show_ns(budget_ns)} on the {tables.clock(result)}"
    if chosen := best(tried, budget_ns):
        return [f"For stalls of at most {budget}: {COLLAPSE_LIMIT_KEY} = {chosen.limit}"]
    if all(trial.whole_ns for trial in tried):
        return [f"No limit that was tried keeps stalls within {budget}: allow more."]
    return ["Nothing collapsed, so nothing was measured: is this machine too slow or busy?"]

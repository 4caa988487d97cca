# SPDX-License-Identifier: GPL-2.0-only
"""A run of the connect harness."""

from typing import TypedDict

from nostall_bench.connect.settings import ConnectSettings
from nostall_bench.records import Result
from nostall_bench.run.rounds import RoundRun
from nostall_bench.schema import WrongFieldError

# As shares of the ports: well before the cliff at a half, and well after it.
BEFORE, AFTER = (0, 0.45), (0.55, 1)


class Band(TypedDict):
    connections: int
    median_ns: float


class Run(RoundRun):
    ports: int
    bands: list[Band]


def bands_within(run: Run, ports: int, shares: tuple[float, float]) -> list[Band]:
    low, high = shares
    return [band for band in run["bands"] if low < band["connections"] / ports <= high]


def check(result: Result[Run]) -> None:
    ports = ConnectSettings.of(result).ports
    counts = [[band["connections"] for band in run["bands"]] for run in result["runs"]]
    for number, run in enumerate(result["runs"]):
        if not all(bands_within(run, ports, shares) for shares in (BEFORE, AFTER)):
            complaint = "must count connections on both sides of half of settings.ports"
            raise WrongFieldError(complaint, "runs", number, "bands")
        if counts[number] != counts[0]:
            complaint = "must count the same connections as runs[0].bands"
            raise WrongFieldError(complaint, "runs", number, "bands")

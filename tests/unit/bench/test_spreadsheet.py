# SPDX-License-Identifier: GPL-2.0-only
"""The values in the CSV."""

import csv
from pathlib import Path

import pytest

from nostall_bench.report import spreadsheet, views

RESULTS = Path(__file__).parents[1] / "results"
ADDED_LATER = ("cipher", "crypt-tail", "tcp-events", "try")


def rows_of(path):
    return list(csv.DictReader(spreadsheet.render([views.load(path)]).splitlines()))


@pytest.mark.parametrize(
    "path",
    sorted(
        set(RESULTS.glob("*-format-1.json"))
        - {RESULTS / f"{name}-format-1.json" for name in ADDED_LATER}
    ),
    ids=lambda path: path.stem,
)
def test_a_saved_result_gives_the_rows_that_release_0_1_0_wrote(path):
    released = csv.DictReader((RESULTS / "figures-0.1.0.csv").read_text().splitlines())
    assert rows_of(path) == [row for row in released if row["file"] == path.name]


@pytest.mark.parametrize(
    ("seconds", "figures"),
    [
        ([9, 1, 8, 2, 7, 3, 60, 4, 5], ["9", "5", "2", "9"]),
        ([4, 1, 2], ["3", "2", "", ""]),
    ],
)
def test_n_median_low_and_high(saved_result, as_file, seconds, figures):
    saved = saved_result("priority")
    saved["runs"] = [saved["runs"][0] | {"urgent_seconds": each} for each in seconds]
    (row,) = (row for row in rows_of(as_file(saved)) if row["metric"] == "urgent response")
    assert [row[name] for name in ("n", "median", "low", "high")] == figures
    assert (row["variant"], row["unit"]) == ("default", "s")

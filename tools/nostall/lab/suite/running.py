# SPDX-License-Identifier: GPL-2.0-only
"""Running the stages that have no pass yet."""

import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nostall import process
from nostall.lab.suite import kept
from nostall.lab.suite.outcome import Outcome, judge, table
from nostall.lab.suite.stages import Stage
from nostall.progress import say

EARLIER = "passed earlier"


def _make(stage: Stage, own_source: Path | None) -> Outcome:
    # What a guest writes is kept only under the working directory.
    Path("build").mkdir(exist_ok=True)
    environment = {
        # What was given to the outer make would reach the stage, and is in no key.
        **dict.fromkeys(("MAKEFLAGS", "PYTEST_ADDOPTS"), ""),
        "SOURCE": str(own_source or ""),
        "LC_ALL": os.environ.get("LC_ALL", ""),
    }
    started = time.monotonic()
    with tempfile.TemporaryDirectory(dir="build", prefix="reports-") as scratch:
        reports = Path("build", Path(scratch).name)
        with process.background("make", *stage.make, f"REPORTS={reports}", env=environment) as make:
            status = make.wait()
        seconds = time.monotonic() - started
        return judge(status, sorted(reports.iterdir()), seconds, has_tests=stage.has_tests)


def _earlier(stage: Stage, key: str) -> Outcome | None:
    found = kept.find(stage, key)
    return replace(found, result=EARLIER) if found and found.result == "passed" else found


def run(stages: Sequence[Stage], own_source: Path | None, *, dry_run: bool = False) -> bool:
    """Print the table, also when interrupted. True if every stage holds for today's files."""
    keys: dict[Stage, str] = {}
    outcomes = {stage: Outcome("not run") for stage in stages}
    try:
        for stage in stages:
            keys[stage] = kept.key(stage, own_source)
            outcomes[stage] = _earlier(stage, keys[stage]) or outcomes[stage]
        for stage in [
            each for each in stages if outcomes[each].result == "not run" and not dry_run
        ]:
            say(f"\n== {stage.name}")
            keys[stage] = kept.key(stage, own_source)
            outcomes[stage] = outcome = _make(stage, own_source)
            if outcome.result != "FAILED" and keys[stage] == kept.key(stage, own_source):
                kept.keep(stage, keys[stage], outcome)
    finally:
        for stage, key in keys.items():
            if outcomes[stage].result not in ("FAILED", "not run") and not (
                key == kept.key(stage, own_source) and kept.find(stage, key)
            ):
                outcomes[stage] = Outcome("stale", note="What it depends on has changed.")
        print("\n" + table({stage.name: outcome for stage, outcome in outcomes.items()}))
    return all(each.result in ("passed", EARLIER, "skipped") for each in outcomes.values())

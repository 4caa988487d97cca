# SPDX-License-Identifier: GPL-2.0-only
"""Running a harness on the machine at hand.

`python -m nostall_bench.run.measuring HARNESS SETTINGS_JSON` prints each part of the result on a
line of its own: that is how the lab runs one in its guest.
"""

import contextlib
import json
import sys
from collections.abc import Generator
from dataclasses import asdict
from datetime import UTC, datetime

from nostall import process
from nostall_bench import harness
from nostall_bench.harness import Settings
from nostall_bench.records import FORMAT_VERSION, Result
from nostall_bench.run import environment, leftovers


def measure_in_parts(settings: Settings) -> Generator[Result, None, None]:
    """Each part is a result that holds only the runs since the last one. Close it when done."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    chosen = harness.of(settings)
    with (
        leftovers.sole_run() if chosen.changes_machine else contextlib.nullcontext(),
        contextlib.closing(chosen.scenario(settings)) as batches,
    ):
        for runs, skipped in batches:
            yield Result(
                format_version=FORMAT_VERSION,
                harness=settings.harness,
                started=started,
                environment=environment.describe(),
                settings=asdict(settings),
                runs=runs,
                skipped=dict(skipped),
            )


def measure(settings: Settings) -> Result:
    whole, *rest = measure_in_parts(settings)
    for part in rest:
        whole["runs"] += part["runs"]
        whole["skipped"] |= part["skipped"]
    return whole


def command_for(settings: Settings) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, settings.harness, json.dumps(asdict(settings))]


def main() -> None:
    name, fields = sys.argv[1:]
    parse = harness.every()[name].settings.from_json
    with contextlib.closing(measure_in_parts(parse(**json.loads(fields)))) as parts:
        for part in parts:
            print(json.dumps(part), flush=True)


if __name__ == "_main__":
    process.run_program(main)

# SPDX-License-Identifier: GPL-2.0-only
"""Running a harness on the machine at hand.

`python -m nostall_bench.run.measuring HARNESS SETTINGS_JSON` prints each part of the result on a
line of its own: that is how the lab runs one in its guest.
"""

import contextlib
import json
import sys
from collections.abc import Generator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import cast

from nostall import process
from nostall.errors import NostallError
from nostall.measurement import environment
from nostall_bench import harness, schema
from nostall_bench.harness import Settings
from nostall_bench.records import FORMAT_VERSION, AnyResult, Environment, Result
from nostall_bench.run import leftovers


def _check(settings: Settings, runs: Sequence[object]) -> None:
    """Once saved, our own mistake would pass for damage, and cost the file's other runs."""
    try:
        for run in runs:
            schema.read(harness.of(settings).run, run, "run")
    except schema.WrongFieldError as error:
        raise NostallError(
            f"the {settings.harness} harness made a run that cannot be saved ({error}): "
            "this is a bug in nostall, so please report it"
        ) from None


def measure_in_parts(settings: Settings) -> Generator[AnyResult, None, None]:
    """Each part is a result that holds only the runs since the last one. Close it when done."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    chosen = harness.of(settings)
    assert chosen.scenario
    with (
        leftovers.sole_run() if chosen.changes_machine else contextlib.nullcontext(),
        contextlib.closing(chosen.scenario(settings)) as batches,
    ):
        for runs, skipped in batches:
            _check(settings, runs)
            yield Result(
                format_version=FORMAT_VERSION,
                harness=settings.harness,
                started=started,
                environment=cast(Environment, environment.describe()),
                settings=asdict(settings),
                runs=runs,
                skipped=dict(skipped),
            )


def measure(settings: Settings) -> AnyResult:
    whole, *rest = measure_in_parts(settings)
    for part in rest:
        whole["runs"] += part["runs"]
        whole["skipped"] |= part["skipped"]
    return whole


def command_for(settings: Settings) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, settings.harness, json.dumps(asdict(settings))]


def main() -> None:
    name, fields = sys.argv[1:]
    settings = schema.read(harness.every()[name].settings, json.loads(fields))
    with contextlib.closing(measure_in_parts(settings)) as parts:
        for part in parts:
            print(json.dumps(part), flush=True)


if __name__ == "__main__":
    process.run_program(main)

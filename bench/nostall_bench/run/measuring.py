# SPDX-License-Identifier: GPL-2.0-only
"""Running a harness on the machine at hand.

`python -m nostall_bench.run.measuring HARNESS SETTINGS_JSON` prints each part of the result on a
line of its own: that is how the lab runs one in its guest.
"""

import contextlib
import json
import sys
from collections.abc import Callable, Generator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from nostall import process
from nostall_bench import sendbuf
from nostall_bench.connect import scenario as connect
from nostall_bench.crypt import scenario as crypt
from nostall_bench.crypt.settings import CryptSettings
from nostall_bench.priority import scenario as priority
from nostall_bench.result import FORMAT_VERSION, Batches, Result
from nostall_bench.run import environment, leftovers
from nostall_bench.tcp import calibration, real_path
from nostall_bench.tcp import scenario as tcp
from nostall_bench.tcp.settings import CalibrationSettings, PathSettings, TcpSettings

# Those that change the machine, and so can run in the lab's guest instead.
Settings = (
    TcpSettings
    | CalibrationSettings
    | CryptSettings
    | sendbuf.SendbufSettings
    | priority.PrioritySettings
    | connect.ConnectSettings
)


def _tcp(settings: TcpSettings | CalibrationSettings) -> Batches:
    if isinstance(settings, TcpSettings):
        columns = {cell.column for cell in settings.cells}
        runs = tcp.run(settings.cells)
    else:
        columns = {"ours"}
        runs = calibration.search(settings.budget_ns, tcp.run)
    # First a part without runs, so that a wrong machine is refused before any work.
    yield [], {name: why for name, why in tcp.missing_columns().items() if name in columns}
    for run in runs:
        yield [run], {}


RUNNERS: dict[Any, Callable[[Any], Batches]] = {
    TcpSettings: _tcp,
    CalibrationSettings: _tcp,
    PathSettings: real_path.run,
    CryptSettings: crypt.run,
    sendbuf.SendbufSettings: sendbuf.run,
    priority.PrioritySettings: priority.run,
    connect.ConnectSettings: connect.run,
}


def measure_in_parts(settings: Settings | PathSettings) -> Generator[Result, None, None]:
    """Each part is a result that holds only the runs since the last one. Close it when done."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    with (
        contextlib.nullcontext() if isinstance(settings, PathSettings) else leftovers.sole_run(),
        contextlib.closing(RUNNERS[type(settings)](settings)) as batches,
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


def measure(settings: Settings | PathSettings) -> Result:
    whole, *rest = measure_in_parts(settings)
    for part in rest:
        whole["runs"] += part["runs"]
        whole["skipped"] |= part["skipped"]
    return whole


def command_for(settings: Settings) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, settings.harness, json.dumps(asdict(settings))]


def main() -> None:
    harness, fields = sys.argv[1:]
    (kind,) = (each for each in RUNNERS if each.harness == harness)
    parse = TcpSettings.from_json if kind is TcpSettings else kind
    with contextlib.closing(measure_in_parts(parse(**json.loads(fields)))) as parts:
        for part in parts:
            print(json.dumps(part), flush=True)


if __name__ == "_main__":
    process.run_program(main)

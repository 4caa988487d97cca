# SPDX-License-Identifier: GPL-2.0-only
"""Running a harness on the machine at hand.

`python -m nostall_bench.harnesses HARNESS SETTINGS_JSON` prints each part of the result on a line
of its own: that is how the lab runs one in its guest.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from datetime import UTC, datetime

from nostall import process
from nostall_bench import environment
from nostall_bench.crypt import scenario as crypt_scenario
from nostall_bench.crypt.settings import CryptSettings
from nostall_bench.result import FORMAT_VERSION, Record, Result
from nostall_bench.tcp import calibration
from nostall_bench.tcp import scenario as tcp_scenario
from nostall_bench.tcp.settings import CalibrationSettings, TcpSettings

Settings = TcpSettings | CalibrationSettings | CryptSettings

PARSERS: dict[str, Callable[..., Settings]] = {
    TcpSettings.harness: TcpSettings.from_json,
    CalibrationSettings.harness: CalibrationSettings,
    CryptSettings.harness: CryptSettings,
}


def _batches(settings: Settings) -> Iterator[tuple[list[Record], dict[str, str]]]:
    if isinstance(settings, CryptSettings):
        yield crypt_scenario.run(settings)
        return
    if isinstance(settings, TcpSettings):
        columns = {cell.column for cell in settings.cells}
        runs = tcp_scenario.run(settings.cells)
    else:
        columns = {"ours"}
        runs = calibration.search(settings.budget_ns, tcp_scenario.run)
    # First a part without runs, so that a wrong machine is refused before any work.
    yield [], {name: why for name, why in tcp_scenario.missing_columns().items() if name in columns}
    for run in runs:
        yield [run], {}


def measure_in_parts(settings: Settings) -> Iterator[Result]:
    """Each part is a result that holds only the runs since the last one."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    for runs, skipped in _batches(settings):
        yield Result(
            format_version=FORMAT_VERSION,
            harness=settings.harness,
            started=started,
            environment=environment.describe(),
            settings=asdict(settings),
            runs=runs,
            skipped=skipped,
        )


def measure(settings: Settings) -> Result:
    whole, *rest = measure_in_parts(settings)
    whole["runs"] += [run for part in rest for run in part["runs"]]
    return whole


def command_for(settings: Settings) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, settings.harness, json.dumps(asdict(settings))]


def _main() -> None:
    harness, fields = sys.argv[1:]
    for part in measure_in_parts(PARSERS[harness](**json.loads(fields))):
        print(json.dumps(part), flush=True)


if __name__ == "__main__":
    process.run_program(_main)

# SPDX-License-Identifier: GPL-2.0-only
"""Running a harness on the machine at hand.

`python -m nostall_bench.harnesses HARNESS SETTINGS_JSON` prints the result: that is how the lab
runs one in its guest.
"""

import json
import sys
from dataclasses import asdict
from datetime import UTC, datetime

from nostall import process
from nostall_bench import environment
from nostall_bench.crypt import scenario as crypt_scenario
from nostall_bench.crypt.settings import CryptSettings
from nostall_bench.result import FORMAT_VERSION, Result
from nostall_bench.tcp import scenario as tcp_scenario
from nostall_bench.tcp.settings import TcpSettings

Settings = TcpSettings | CryptSettings


def measure(settings: Settings) -> Result:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    if isinstance(settings, TcpSettings):
        runs, skipped = tcp_scenario.run(settings)
    else:
        runs, skipped = crypt_scenario.run(settings)
    return Result(
        format_version=FORMAT_VERSION,
        harness=settings.harness,
        started=started,
        environment=environment.describe(),
        settings=asdict(settings),
        runs=runs,
        skipped=skipped,
    )


def command_for(settings: Settings) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, settings.harness, json.dumps(asdict(settings))]


def _main() -> None:
    harness, fields = sys.argv[1:]
    kind = TcpSettings if harness == TcpSettings.harness else CryptSettings
    json.dump(measure(kind(**json.loads(fields))), sys.stdout)


if __name__ == "__main__":
    process.run_program(_main)

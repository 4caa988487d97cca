# SPDX-License-Identifier: GPL-2.0-only
"""nostall demo"""

import click

from nostall.cli import options
from nostall_bench import in_lab, report, result
from nostall_bench.crypt.settings import PUBLISHED
from nostall_bench.tcp.settings import TcpSettings

# Fewer cases and shorter phases than `nostall bench tcp`, to keep the demo to a few minutes.
TCP = TcpSettings(
    cases=("provoked-off", "provoked-on", "provoked-untuned", "plain-on", "iperf3-on"),
    fast_seconds=6,
    slow_seconds=8,
    last_slow=False,
)


@click.command()
@options.series
def demo(series: str) -> None:
    """Run both benchmarks in the lab's guest, and show before and after."""
    saved = []
    for settings in (TCP, PUBLISHED):
        path = result.prepare_path(result.default_path(settings.harness))
        result.save(in_lab.measure(settings, series, "lab", settings.lab_clock), path)
        saved.append(path)
    for path in saved:
        report.show(path)

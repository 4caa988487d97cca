# SPDX-License-Identifier: GPL-2.0-only
"""The dm-crypt harness, put together."""

from nostall_bench.crypt import command, figures, plots, runs, scenario, summary
from nostall_bench.crypt.settings import OURS, CryptSettings
from nostall_bench.harness import Harness, Summary

CRYPT = Harness(
    CryptSettings,
    runs.Run,
    scenario.run,
    Summary(
        "dm-crypt with AES-256-XTS",
        summary.verdict,
        figures.series,
        pairs=[(rival, ours) for ours in OURS for rival in ("default", "no-workqueue")],
        tables=summary.render,
        plots=plots.draw,
    ),
    command.crypt,
)
HARNESSES = (CRYPT,)

# SPDX-License-Identifier: GPL-2.0-only
"""The dm-crypt harness and its tail workload, put together."""

from nostall_bench.crypt import command, figures, plots, runs, scenario, summary, words
from nostall_bench.crypt.settings import OURS, CryptSettings
from nostall_bench.crypt.tail import scenario as tail_scenario
from nostall_bench.crypt.tail import settings as tail_settings
from nostall_bench.crypt.tail import summary as tail_summary
from nostall_bench.harness import Harness, Summary

CRYPT = Harness(
    CryptSettings,
    runs.Run,
    scenario.run,
    Summary(
        "Disk encryption with AES-256-XTS",
        summary.verdict,
        figures.series,
        pairs=[(rival, ours) for ours in OURS for rival in ("default", "no-workqueue")],
        tables=summary.render,
        plots=plots.draw,
        words=words.WORDS,
        cases=words.cases,
    ),
    command.crypt,
)
# Its command is `crypt --tail`.
TAIL = Harness(
    tail_settings.TailSettings,
    tail_settings.Run,
    tail_scenario.run,
    Summary(
        "Disk encryption: small reads beside bulk writes",
        tail_summary.verdict,
        tail_summary.series,
        pairs=[("no-workqueue", ours) for ours in tail_settings.OURS],
        tables=tail_summary.render,
        plots=tail_summary.draw,
        words=tail_summary.WORDS,
    ),
)
HARNESSES = (CRYPT, TAIL)

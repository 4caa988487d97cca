# SPDX-License-Identifier: GPL-2.0-only
"""The TCP harness, its calibration, its events and its run across a real path, put together."""

from nostall_bench.harness import Harness, Summary
from nostall_bench.tcp import calibration, command, real_path, runs, scenario
from nostall_bench.tcp.events import scenario as events_scenario
from nostall_bench.tcp.events import settings as events_settings
from nostall_bench.tcp.events import summary as events_summary
from nostall_bench.tcp.report import figures, plots, summary, words
from nostall_bench.tcp.resumption import resume
from nostall_bench.tcp.settings import (
    PROFILE_COLUMNS,
    CalibrationSettings,
    PathSettings,
    TcpSettings,
)

TCP = Harness(
    TcpSettings,
    runs.Run,
    scenario.run_cells,
    Summary(
        "TCP receive buffers",
        summary.verdict,
        figures.series,
        pairs=[("off", "ours"), ("skip", "ours"), PROFILE_COLUMNS],
        tables=summary.render,
        plots=plots.draw,
        words=words.WORDS,
        cases=words.cases,
        case_terms=words.case_terms,
    ),
    command.tcp,
    resume=resume,
    split=TcpSettings.split,
)
# Its command is `tcp --calibrate`.
CALIBRATION = Harness(
    CalibrationSettings,
    runs.Run,
    calibration.calibrate,
    Summary(
        "TCP: choosing the limit",
        calibration.verdict,
        tables=calibration.render,
        words=words.CALIBRATION_WORDS,
    ),
)
# Its command is `tcp --suite events`.
EVENTS = Harness(
    events_settings.EventSettings,
    events_settings.Run,
    events_scenario.run,
    Summary(
        "TCP: what happens to a large window",
        events_summary.verdict,
        events_summary.series,
        pairs=[("off", "ours")],
        tables=events_summary.render,
        plots=events_summary.draw,
        words=events_summary.WORDS,
        cases=events_summary.cases,
    ),
    split=events_settings.EventSettings.split,
)
REAL_PATH = Harness(
    PathSettings,
    runs.PathRun,
    real_path.run,
    Summary(
        "TCP from a separate sender",
        real_path.verdict,
        real_path.series,
        tables=real_path.render,
        plots=plots.draw_path,
        words=words.PATH_WORDS,
    ),
    command.reader,
    check=runs.check_path,
    changes_machine=False,
)
HARNESSES = (TCP, CALIBRATION, EVENTS, REAL_PATH)

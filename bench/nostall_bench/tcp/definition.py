# SPDX-License-Identifier: GPL-2.0-only
"""The TCP harness, its calibration and its run across a real path, put together."""

from nostall_bench.harness import Harness, Summary
from nostall_bench.tcp import (
    calibration,
    command,
    figures,
    plots,
    real_path,
    runs,
    scenario,
    summary,
    words,
)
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
HARNESSES = (TCP, CALIBRATION, REAL_PATH)

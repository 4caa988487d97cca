# SPDX-License-Identifier: GPL-2.0-only
"""A finished trial, as text and as the document that `nostall report` reads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nostall.trial import verdict
from nostall.trial.records import Figure, Run

# It shares its outer fields, and so this number, with the harnesses' results.
FORMAT_VERSION = 1
HARNESS = "try"


class Trial(NamedTuple):
    started: str
    environment: Mapping[str, Any]
    change: Sequence[str]
    # The command's arguments can hold a password, so only this is kept.
    program: str
    figure: Figure
    runs: Sequence[Run]
    notes: Sequence[str]
    keep_command: str

    @property
    def answer(self) -> verdict.Answer:
        return verdict.answer(self.runs, self.figure)


def lines(trial: Trial) -> Iterator[str]:
    """The answer comes last, where it stays on the screen."""
    yield from trial.change
    yield ""
    rows = [verdict.HEADINGS, *verdict.rows(trial.runs, trial.figure)]
    for name, without, with_change, moved in rows:
        yield f"{name:24}{without:>12}{with_change:>12}  {moved}".rstrip()
    yield ""
    yield from (f"Note: {note}" for note in trial.notes)
    yield from verdict.sentences(trial.answer, trial.figure)


def document(trial: Trial, *, kept: bool) -> dict[str, Any]:
    def finite(ratio: float) -> float | None:
        return ratio if math.isfinite(ratio) else None

    answer = trial.answer
    return {
        "format_version": FORMAT_VERSION,
        "harness": HARNESS,
        "verdict": answer.verdict,
        "ratio": finite(answer.ratio.median),
        "interval": [finite(end) for end in answer.ratio.interval or ()],
        "kept": kept,
        "keep_command": trial.keep_command,
        "started": trial.started,
        "environment": trial.environment,
        "settings": {
            "change": trial.change,
            "program": trial.program,
            "figure": trial.figure.name,
            "higher_is_better": trial.figure.higher_is_better,
            "rounds": answer.ratio.n,
        },
        "notes": trial.notes,
        "runs": trial.runs,
        "skipped": {},
    }

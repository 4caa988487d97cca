# SPDX-License-Identifier: GPL-2.0-only
"""A whole trial: each run of the load, under the right setting and with its meters read."""

from __future__ import annotations

import contextlib
import random
import signal
from collections import Counter
from collections.abc import Iterator

from nostall.errors import NostallError
from nostall.trial import caveats, meters, rounds
from nostall.trial.changes import Change
from nostall.trial.figures import FigureReader
from nostall.trial.keeper import keeping
from nostall.trial.load import Load, RunError
from nostall.trial.records import Run, Variant


def run_pairs(
    change: Change, load: Load, figures: FigureReader, pairs: int | None, timeout: float | None
) -> list[Run]:
    """However this ends, the change is not in force afterwards."""

    def totals() -> Counter[str]:
        return meters.totals() + Counter(change.counters())

    def run(pair: int, variant: Variant, longest: float) -> Run:
        change.settle()
        keeper.switch(variant == "with")
        before, memory, busy = totals(), meters.TcpMemory(), meters.cpu_seconds()
        try:
            finished = load.run(keeper, longest, memory.sample)
            busy = meters.cpu_seconds() - busy
            figure = figures.of(finished)
        except RunError as error:
            raise NostallError(f"{variant} the change, the command {error}") from None
        risen = totals() - before
        change.check(variant == "with")
        return Run(
            pair=pair,
            variant=variant,
            figure=figure,
            seconds=finished.seconds,
            effects=meters.effects(risen, busy, memory),
            counters=caveats.counted(change.evidence.values(), risen),
        )

    with _never_suspended(), keeping(change) as keeper:
        return list(rounds.measure(run, pairs, timeout, random.Random()))


@contextlib.contextmanager
def _never_suspended() -> Iterator[None]:
    """Ctrl-Z would leave the change in force. A handler, since the command inherits SIG_IGN."""
    previous = signal.signal(signal.SIGTSTP, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, previous)

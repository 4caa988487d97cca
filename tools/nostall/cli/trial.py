# SPDX-License-Identifier: GPL-2.0-only
"""nostall try"""

from __future__ import annotations

import contextlib
import json
import re
import sys
import time
from pathlib import Path

import click

from nostall import advice, paths, units
from nostall.cli import pathtypes
from nostall.cli.output import json_option, show
from nostall.cli.sysctl.common import showing_refusals
from nostall.errors import CheckFailedError, NostallError
from nostall.measurement import environment
from nostall.sysctl.audit import display
from nostall.sysctl.change import history
from nostall.sysctl.files.arguments import read_files_and_settings
from nostall.sysctl.host.facts import Target
from nostall.text import printable
from nostall.trial import caveats, result, rounds
from nostall.trial.changes import Change, Inline, Sysctls
from nostall.trial.figures import FigureReader
from nostall.trial.load import Load
from nostall.trial.records import Figure
from nostall.trial.running import run_pairs


class _WithLoad(click.Command):
    """What follows `--` is the operator's command, options and all."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.params["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def invoke(self, ctx: click.Context) -> None:
        try:
            with showing_refusals():
                super().invoke(ctx)
        except CheckFailedError as refusal:
            # Here 1 is an answer, so what `apply` refuses could not run.
            raise NostallError(str(refusal)) from None


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.MULTILINE)
    except re.error as error:
        raise click.BadParameter(f"{error}: write a Python regular expression.") from None


@click.command("try", cls=_WithLoad)
@click.argument("words", nargs=-1, metavar="[PROFILE|FILE|KEY=VALUE]... -- COMMAND...")
@click.option("--inline", "volume", metavar="VOLUME", help="Try force_inline on this volume.")
@click.option(
    "--figure",
    "pattern",
    metavar="REGEX",
    type=_pattern,
    help="Compare the number that this last matches in the output, instead of the time.",
)
@click.option("--higher-is-better", is_flag=True, help="For a figure such as a rate.")
@click.option(
    "--rounds",
    "pairs",
    type=click.IntRange(rounds.FEWEST_PAIRS, 1000),
    help=f"Pairs of runs.  [default: {rounds.DEFAULT_PAIRS}, or as many as fit in 10 minutes]",
)
@click.option(
    "--timeout",
    metavar="TIME",
    help="A run that takes longer has hung.  [default: 600s for the first; then ten times what "
    "that took, and at least 60s]",
)
@click.option("--keep", is_flag=True, help="Make the change last, if it was better.")
@click.option("--force", is_flag=True, help="Go on despite warnings, as `sysctl apply` can.")
@json_option
@click.option("--out", type=pathtypes.OUTPUT, help="Save the result, for `nostall report`.")
def trial(
    words: tuple[str, ...],
    command: list[str],
    volume: str | None,
    pattern: re.Pattern[str] | None,
    higher_is_better: bool,
    pairs: int | None,
    timeout: str | None,
    keep: bool,
    force: bool,
    as_json: bool,
    out: Path | None,
) -> None:
    """Prove a change on your own load, before you keep it.

    COMMAND runs many times, with the change and without, as the user who called sudo. Only live
    values change, and they go back however this ends. Exits with 0 if the change was better, 1
    for any other answer, and 2 if it could not run.
    """
    if not command:
        raise click.UsageError("Name the load after --, as in: nostall try KEY=VALUE -- ./client")
    if bool(words) == (volume is not None):
        raise click.UsageError("Give either sysctls or --inline VOLUME, before the --.")
    if higher_is_better and not pattern:
        raise click.UsageError("A longer time is never better: add --figure.")
    longest = None if timeout is None else units.seconds(timeout)
    files = read_files_and_settings(words)
    started = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
    prints_json = as_json or out == paths.STANDARD

    with history.sole_writer(Target(), lambda lines: show(lines, err=True)) as store:
        change: Change
        if volume is None:
            change = Sysctls(files, store, force=force)
            show(display.finding_lines(change.findings), err=True)
            applying = advice.nostall("sysctl", "apply", *words, *["--force"] * force)
            keep_command = advice.as_this_user(applying)
        else:
            change = Inline(volume, to_keep=keep)
            keep_command = change.command("on", "--persist")
        load = Load(command, reads_output=bool(pattern))
        runs = run_pairs(change, load, FigureReader(pattern), pairs, longest)
        done = result.Trial(
            started,
            environment.describe(),
            change.lines,
            printable(Path(command[0]).name),
            Figure("figure", higher_is_better) if pattern else Figure(),
            runs,
            [*caveats.never_reached(change.evidence, runs), *change.notes],
            keep_command,
        )
        better, kept = done.answer.verdict == "better", False
        with contextlib.ExitStack() as at_last:
            # The samples took long, and must outlast a failure to keep the change.
            at_last.callback(lambda: _write(done, kept, as_json, out))
            show(result.lines(done), err=prints_json)
            if keep and better:
                ending, kept = change.keep(), True
            else:
                offer = "To keep it" if better else "Nothing was kept. To keep it all the same"
                ending = f"{offer}:\n  {printable(keep_command)}"
            show([ending], err=prints_json)
    sys.exit(0 if better else 1)


def _write(done: result.Trial, kept: bool, as_json: bool, out: Path | None) -> None:
    content = json.dumps(result.document(done, kept=kept), indent=1).encode() + b"\n"
    for path in dict.fromkeys([*[paths.STANDARD] * as_json, *filter(None, [out])]):
        paths.write(path, content)

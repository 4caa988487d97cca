# SPDX-License-Identifier: GPL-2.0-only
"""nostall doctor"""

from __future__ import annotations

import math
import re
import sys

import click

from nostall.cli.flows import duration_option
from nostall.cli.output import in_json, json_option, show
from nostall.cli.sysctl.options import waivers_option
from nostall.doctor import display, waiting
from nostall.doctor.examination import examine
from nostall.sysctl.files.sources import File

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _longest(text: str) -> float:
    if text == "forever":
        return math.inf
    found = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?)\s*([a-z]*)\s*", text.lower())
    if not found or found[2] not in _SECONDS or not float(found[1]):
        raise click.BadParameter(f"{text!r} is not a time above 0, such as 90s, 30m, 8h or 2d")
    return float(found[1]) * _SECONDS[found[2]]


@click.command()
@duration_option
@click.option(
    "--wait",
    "longest",
    is_flag=False,
    flag_value="forever",
    type=_longest,
    metavar="[LONGEST]",
    help="Keep watching, cheaply, until something is found, or for at most a time such as 8h.",
)
@waivers_option
@json_option
def doctor(seconds: float, longest: float | None, waivers: File | None, as_json: bool) -> None:
    """Say why this host is slow, the worst cause first, and what to do. Changes nothing.

    Run it as root, while the trouble lasts. If the trouble comes and goes, add --wait.
    """
    if longest and sys.stderr.isatty():
        click.echo("Watching until something is found. Ctrl-C ends it.", err=True)
    result = waiting.wait(longest, seconds, waivers) if longest else examine(seconds, waivers)
    show(in_json(result.as_json(seconds)) if as_json else display.lines(result, seconds))
    sys.exit(int(bool(result.findings)))

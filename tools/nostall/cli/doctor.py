# SPDX-License-Identifier: GPL-2.0-only
"""nostall doctor"""

from __future__ import annotations

import json
import sys

import click

from nostall.cli.flows import duration_option
from nostall.cli.sysctl.options import json_option, waivers_option
from nostall.doctor import display, findings
from nostall.doctor.examination import examine
from nostall.sysctl.files.sources import File


@click.command()
@duration_option
@waivers_option
@json_option
def doctor(seconds: float, waivers: File | None, as_json: bool) -> None:
    """Say why this host is slow, the worst cause first, and what to do. Changes nothing.

    Run it as root, while the trouble lasts.
    """
    result = examine(seconds, waivers)
    if as_json:
        click.echo(json.dumps(findings.as_json(result, seconds), indent=2))
    else:
        click.echo("\n".join(display.lines(result, seconds)))
    sys.exit(int(bool(result.findings)))

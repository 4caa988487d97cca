# SPDX-License-Identifier: GPL-2.0-only
"""Printing a result, as lines or as JSON."""

import json
from collections.abc import Iterable

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def show(lines: Iterable[str], *, err: bool = False) -> None:
    if text := "\n".join(lines):
        click.echo(text, err=err)


def in_json(document: object) -> list[str]:
    return [json.dumps(document, indent=2)]

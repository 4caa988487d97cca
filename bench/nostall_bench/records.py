# SPDX-License-Identifier: GPL-2.0-only
"""What a result holds: raw samples, and the settings and machine that they came from."""

from collections.abc import Generator
from typing import Any, TypedDict

FORMAT_VERSION = 1

Record = dict[str, Any]
# What a harness yields: the runs since its last batch, and the reason for all that cannot run.
Batches = Generator[tuple[list[Record], dict[str, str]], None, None]


class Result(TypedDict):
    format_version: int
    harness: str
    started: str
    environment: Record
    settings: Record
    runs: list[Record]
    skipped: dict[str, str]

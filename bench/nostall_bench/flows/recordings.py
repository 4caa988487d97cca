# SPDX-License-Identifier: GPL-2.0-only
"""Files of samples as they were read, with the case that was planted. They hold no verdict."""

import json
import lzma
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from nostall.flows.records import Observation, Sample
from nostall_bench.flows.cases import KINDS, Case

FORMAT_VERSION = 1


def _stored(seen: Observation) -> dict[str, object]:
    columns = zip(Sample._fields, zip(*seen.samples, strict=True), strict=True)
    return seen._asdict() | {"samples": dict(columns)}


def save(file: Path, seed: int, recorded: Sequence[tuple[Case, Mapping[str, Observation]]]) -> None:
    """tests/unit/flow_recordings.py reads it."""
    document = {
        "format_version": FORMAT_VERSION,
        "kernel": os.uname().release,
        "seed": seed,
        "cases": [
            {
                "case": case._asdict(),
                "kind": KINDS[case.kind]._asdict(),
                "ends": {end: _stored(seen) for end, seen in ends.items()},
            }
            for case, ends in recorded
        ],
    }
    file.write_bytes(lzma.compress(json.dumps(document, separators=(",", ":")).encode(), preset=0))

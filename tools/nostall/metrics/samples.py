# SPDX-License-Identifier: GPL-2.0-only
"""A metric's value, and Prometheus' text for it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Sample(NamedTuple):
    name: str  # a counter's ends in _total
    help: str
    value: float
    labels: Mapping[str, str] = {}
    histogram: str = ""  # the name of the one that it is a part of


def render(samples: Iterable[Sample]) -> str:
    families: dict[str, list[str]] = {}
    for name, meaning, value, labels, histogram in samples:
        family = histogram or name
        kind = "histogram" if histogram else "counter" if name.endswith("_total") else "gauge"
        heading = [f"# HELP {family} {meaning}", f"# TYPE {family} {kind}"]
        lines = families.setdefault(family, heading)
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        lines.append(f"{name}{{{pairs}}} {value}" if pairs else f"{name} {value}")
    return "".join(f"{line}\n" for lines in families.values() for line in lines)


def _escaped(text: str) -> str:
    valid = text.encode(errors="backslashreplace").decode()
    return valid.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

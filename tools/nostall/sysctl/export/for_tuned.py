# SPDX-License-Identifier: GPL-2.0-only
"""A profile for TuneD."""

import re
from collections.abc import Sequence

from nostall.sysctl.export.items import Export, Item, heading, refusal
from nostall.sysctl.files import fallback
from nostall.sysctl.files.sources import File

# TuneD 2.23 moved the profiles, but EL 8 and 9 build it with the old folders.
_USE = (
    "Save as /etc/tuned/profiles/nostall/tuned.conf if /usr/lib/tuned/profiles exists,",
    "or else as /etc/tuned/nostall/tuned.conf. Then add nostall to `tuned-adm profile`.",
)


def tuned(files: Sequence[File], items: Sequence[Item]) -> Export:
    lines = [*heading(files, items, *_USE), "[main]", "summary=Exported by nostall", "", "[sysctl]"]
    for item in items:
        if not re.fullmatch(r"[\w.-]+", item.name):
            raise refusal(
                item.line,
                "TuneD has no patterns, and no dots in an interface's name. Keep it in sysctl.d",
            )
        value = fallback.for_tuned(item.falls_back) if item.falls_back else _tuned_value(item)
        lines.append(f"{item.name}={value}")
    return Export("\n".join(lines) + "\n")


def _tuned_value(item: Item) -> str:
    """TuneD expands ${name} and runs ${f:...}, unless a backslash comes first."""
    value, escaped = re.subn(r"\$\{(\w+|f:[^${}]*)\}", r"\\\g<0>", item.value)
    unsafe = escaped < item.value.count("${") or value.count("${f:") > 1 or "\\${" in item.value
    if unsafe or re.search(r"^[<>]|(^|\s)#", value):
        raise refusal(
            item.line,
            "TuneD would take part of the value for a comment, comparison or function. Keep it "
            "in sysctl.d",
        )
    return f'"{value}"' if value.startswith('"') else value

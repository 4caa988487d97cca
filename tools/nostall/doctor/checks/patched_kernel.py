# SPDX-License-Identifier: GPL-2.0-only
"""Whether the kernel from `nostall kernel package` lacks the distribution's latest fixes."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Note, Seen
from nostall.installer.boot import record


def judge(seen: Seen) -> Iterator[Answer]:
    if not (found := seen.after(record.standing)):
        return
    if found.lag:
        command = f"{seen.machine.program} {shlex.join(found.lag.arguments)}"
        advice = Advice("Rebuild it, and install the packages.", command)
        yield Finding("kernel-behind", found.lag.text, advice)
    elif not found.kernel.confirmed:
        yield Note(f"The patched Linux {found.kernel.release} has not passed a trial boot.")


CHECK = Check("the patched kernel", judge, standing=True)

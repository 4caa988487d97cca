# SPDX-License-Identifier: GPL-2.0-only
"""Advice for a line that loses to a safer value. Making the two agree must not weaken the host."""

from nostall.sysctl import keys
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import values

KEEP_THE_SAFER = "That is the safer value, so keep it: delete this line, or give it that value."


def remedy(path: str, loser: Line, taken: str, usual: str) -> str:
    lost, won = values.numbers(loser.value), values.numbers(taken)
    return KEEP_THE_SAFER if lost and won and keys.is_safer(path, won[0], lost[0]) else usual

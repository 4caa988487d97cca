# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.lab.vm.guest import (
    BOOT_SECONDS,
    CONSOLE_LINES,
    DEFAULT_TIMEOUT_SECONDS,
    Ending,
    GuestError,
    Patience,
    run_in_guest,
)

__all__ = [
    "BOOT_SECONDS",
    "CONSOLE_LINES",
    "DEFAULT_TIMEOUT_SECONDS",
    "Ending",
    "GuestError",
    "Patience",
    "run_in_guest",
]

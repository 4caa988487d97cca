# SPDX-License-Identifier: GPL-2.0-only
"""From a job and a host to a sysctl file."""

from nostall.sysctl.sizing.arithmetic import (
    FIXED_OVERHEAD,
    MAX_BUFFER,
    MAX_WINDOW,
    MEASURED_OVERHEAD,
    Sizing,
)
from nostall.sysctl.sizing.need import Need, Value
from nostall.sysctl.sizing.output import FILE_NAME, FORMAT_VERSION, as_file, as_json, settings
from nostall.sysctl.sizing.refusal import DoesNotFitError, size

__all__ = [
    "FILE_NAME",
    "FIXED_OVERHEAD",
    "FORMAT_VERSION",
    "MAX_BUFFER",
    "MAX_WINDOW",
    "MEASURED_OVERHEAD",
    "DoesNotFitError",
    "Need",
    "Sizing",
    "Value",
    "as_file",
    "as_json",
    "settings",
    "size",
]

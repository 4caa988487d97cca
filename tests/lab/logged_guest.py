# SPDX-License-Identifier: GPL-2.0-only
"""A long script in the guest, whose output can be followed in a file."""

import sys
from pathlib import Path

from nostall.lab.build import current_kernel
from nostall.lab.vm.guest import run_in_guest


def run_logged(series, flavour, machine, script, timeout):
    """Its exit status and output. The log is in the working directory."""
    log = Path(f"{flavour}.log").resolve()
    print(f"The guest's output goes to {log}")
    booted = current_kernel(series, flavour), machine, ["sh", "-c", script]
    with log.open("wb", buffering=0) as output:
        status = run_in_guest(*booted, stdout=output, stderr=sys.stderr.buffer, timeout=timeout)
    return status, log.read_text(errors="replace")

# SPDX-License-Identifier: GPL-2.0-only
"""The kernel from `nostall kernel package`, if one is installed."""

from collections.abc import Iterator

from nostall.installer.boot import record
from nostall.metrics.samples import Sample


def of_host() -> Iterator[Sample]:
    if not (found := record.standing()):
        return
    labels = {"release": found.kernel.release}
    meaning = "Whether the distribution has installed a newer kernel than the patched one."
    yield Sample("nostall_kernel_behind", meaning, int(bool(found.lag)), labels)
    meaning = "Whether the patched kernel has passed its trial, and is in the boot menu."
    yield Sample("nostall_kernel_confirmed", meaning, int(found.kernel.confirmed), labels)

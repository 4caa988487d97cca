# SPDX-License-Identifier: GPL-2.0-only
"""dm-crypt's volumes, and xtsproxy."""

from collections.abc import Iterator
from pathlib import Path

from nostall.crypt.mapper import XTSPROXY_PARAMETERS, InlineStatus, of_all_volumes, xtsproxy_counts
from nostall.metrics.samples import Sample


def crypt_samples(status: str) -> Iterator[Sample]:
    """From `dmsetup status --target crypt`, which has a line for each target of a volume."""
    volumes = InlineStatus.parse_all(status)
    for volume, state in volumes.items():
        meaning = "Whether force_inline is on for a dm-crypt volume."
        yield Sample("nostall_crypt_force_inline", meaning, int(bool(state.on)), {"volume": volume})
    for volume, state in volumes.items():
        for name, total in state.paths.items():
            meaning = "A dm-crypt volume's counters, named as in its status line."
            labels = {"volume": volume, "event": name}
            yield Sample("nostall_crypt_events_total", meaning, total, labels)


def of_host() -> Iterator[Sample]:
    # A host without device-mapper volumes needs neither dmsetup nor root.
    if any(Path("/sys/block").glob("dm-*")):
        yield from crypt_samples(of_all_volumes("status"))
    if XTSPROXY_PARAMETERS.exists():
        for route, count in xtsproxy_counts().items():
            meaning = "Cipher requests by the route that xtsproxy gave them."
            yield Sample("nostall_xtsproxy_requests_total", meaning, count, {"route": route})

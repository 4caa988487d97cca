# SPDX-License-Identifier: GPL-2.0-only
"""dm-crypt's volumes, and xtsproxy."""

import platform
from collections.abc import Iterator
from pathlib import Path

from nostall.crypt import devices
from nostall.crypt.mapper import XTSPROXY_PARAMETERS, InlineStatus, of_all_volumes, xtsproxy_counts
from nostall.installer import loaded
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


def module_samples(module: loaded.Module) -> Iterator[Sample]:
    meaning = "Which dm-crypt is loaded: rebuilt, kernel or none."
    yield Sample("nostall_crypt_module_info", meaning, 1, {"loaded": module.loaded})
    meaning = "Installed kernels for which the rebuilt dm-crypt is wanted and is missing."
    running = sum(problem.release == platform.release() for problem in module.problems)
    for kernel, count in (("running", running), ("other", len(module.problems) - running)):
        yield Sample("nostall_crypt_module_missing", meaning, count, {"kernel": kernel})


def of_host() -> Iterator[Sample]:
    # A host without device-mapper volumes needs neither dmsetup nor root.
    status = of_all_volumes("status") if any(Path("/sys/block").glob("dm-*")) else ""
    yield from crypt_samples(status)
    volumes = InlineStatus.parse_all(status)
    found = [device for device in devices.mapped_devices() if device.name in volumes]
    has_patch = any(state.on is not None for state in volumes.values())
    yield from module_samples(loaded.examine(found, has_patch=has_patch))
    if XTSPROXY_PARAMETERS.exists():
        for route, count in xtsproxy_counts().items():
            meaning = "Cipher requests by the route that xtsproxy gave them."
            yield Sample("nostall_xtsproxy_requests_total", meaning, count, {"route": route})

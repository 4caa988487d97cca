# SPDX-License-Identifier: GPL-2.0-only
"""The host's counters and findings for Prometheus, and the files that put them to use."""

from __future__ import annotations

import functools
import importlib.metadata
from collections.abc import Callable

from nostall import resources
from nostall.errors import NostallError
from nostall.metrics import kernels, tcp, volumes
from nostall.metrics.samples import Sample
from nostall.metrics.settings import sysctl_samples
from nostall.sysctl.files.sources import File
from nostall.sysctl.host.facts import Target

FILES = (
    *("nostall-metrics.service", "nostall-metrics.timer", "nostall-collapse.service"),
    *("alerts.yml", "dashboard.json"),
)


def shipped(name: str) -> bytes:
    return (resources.packaged("nostall.metrics", "files") / name).read_bytes()


def collect(say: Callable[[str], None], waivers: File | None = None) -> list[Sample]:
    """One source that fails does not cost the others."""
    version = {"version": importlib.metadata.version("nostall")}
    samples = [Sample("nostall_build_info", "The version of nostall's tools.", 1, version)]
    for name, collector in (
        ("tcp", tcp.of_host),
        ("netns", tcp.of_other_namespaces),
        ("crypt", volumes.of_host),
        ("kernel", kernels.of_host),
        ("sysctl", functools.partial(sysctl_samples, Target(waivers=waivers))),
    ):
        try:
            samples += list(collector())
            success = 1
        except (NostallError, OSError) as error:
            say(f"nostall: no {name} metrics: {error}")
            success = 0
        meaning = "Whether a source of these metrics could be read."
        samples.append(Sample("nostall_collector_success", meaning, success, {"collector": name}))
    return samples

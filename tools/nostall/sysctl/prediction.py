# SPDX-License-Identifier: GPL-2.0-only
"""Files and a host, and what each loader would make of them there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nostall.sysctl import host as hosts
from nostall.sysctl import loaders, simulation, syntax
from nostall.sysctl.host import Host, Target
from nostall.sysctl.loaders import Plan, Step
from nostall.sysctl.simulation import Result
from nostall.sysctl.sources import Sources
from nostall.sysctl.syntax import Line, Parsed


class Prediction(NamedTuple):
    sources: Sources
    host: Host
    whole_host: bool  # False when a few files are judged by themselves
    parsed: Mapping[str, Parsed]
    vendor_files: frozenset[str]
    plan: Plan
    boot: Result
    procps_plan: Plan
    procps: Result

    def winner(self, path: str) -> Line | None:
        lines = self.plan.lines.get(path)
        return lines[-1] if lines else None


def predict(sources: Sources, target: Target, *, whole_host: bool) -> Prediction:
    """Read what else these files need of the host, and work out both loaders' results."""
    parsed = {file.path: syntax.as_systemd(file.path, file.content) for file in sources.loaded}
    at_boot = [line for file in sources.systemd for line in parsed[file.path].lines]
    by_hand = [line for f in sources.procps for line in syntax.as_procps(f.path, f.content)]
    host = hosts.read(target, at_boot + by_hand, whole_host=whole_host)

    plan = _after_command_line(loaders.systemd(at_boot, host.matches), host.command_line)
    procps_plan = loaders.procps(by_hand, host.matches)
    return Prediction(
        sources,
        host,
        whole_host,
        parsed,
        frozenset(file.path for file in sources.loaded if file.vendor),
        plan,
        simulation.run(plan.steps, host, at_boot=True, skips_equal=True),
        procps_plan,
        simulation.run(procps_plan.steps, host, at_boot=not whole_host, skips_equal=False),
    )


def _after_command_line(plan: Plan, given: Sequence[Line]) -> Plan:
    """The kernel sets the `sysctl.*=` on its command line before any loader runs."""
    lines = dict(plan.lines)
    for line in reversed(given):
        lines[line.path] = [line, *lines.get(line.path, ())]
    return Plan([*(Step(line, line.path, line.value or "") for line in given), *plan.steps], lines)

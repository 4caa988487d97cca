# SPDX-License-Identifier: GPL-2.0-only
"""Files and a host, and what each loader would make of them there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nostall.sysctl.files import profiles, syntax
from nostall.sysctl.files.sources import Sources
from nostall.sysctl.files.syntax import Line, Parsed
from nostall.sysctl.host import facts as hosts
from nostall.sysctl.host.facts import Host, Target
from nostall.sysctl.keys import values
from nostall.sysctl.predict import loaders, service_writes, simulation
from nostall.sysctl.predict.loaders import Plan
from nostall.sysctl.predict.service_writes import Rewrite
from nostall.sysctl.predict.simulation import Result


class Prediction(NamedTuple):
    sources: Sources
    host: Host
    whole_host: bool  # False when a few files are judged by themselves
    parsed: Mapping[str, Parsed]
    vendor_files: frozenset[str]
    plan: Plan
    boot: Result  # after systemd-sysctl
    procps_plan: Plan
    procps: Result
    settled: Result  # what the host runs with once it has booted
    rewrites: Mapping[str, Rewrite]  # the last service to write each key

    def winner(self, path: str) -> Line | None:
        lines = self.plan.lines.get(path)
        return lines[-1] if lines else None

    def decider(self, path: str) -> Line | None:
        """As `winner`, but once the services have run too."""
        return self.rewrites[path].line if path in self.rewrites else self.winner(path)

    def fields(self, path: str) -> list[str]:
        """The settled value, whether a line sets it or not."""
        return simulation.value_after(path, self.settled, self.host).split()

    def numbers(self, path: str) -> list[int]:
        return values.numbers(" ".join(self.fields(path)))

    def limits_collapses(self) -> bool:
        limit = values.numbers(self.settled.values.get(hosts.LIMIT))
        return bool(limit) and 0 < limit[0] <= profiles.HUGE_BYTES

    def is_local(self, line: Line) -> bool:
        """Whether the host's operator wrote it, and not a package."""
        if line.file in self.parsed:
            return line.file not in self.vendor_files
        return line.file.startswith(("/etc/tuned/", hosts.COMMAND_LINE))


def predict(sources: Sources, target: Target, *, whole_host: bool) -> Prediction:
    """Read what else these files need of the host, and work out both loaders' results."""
    sources = sources.within_limit()
    parsed = {file.path: syntax.as_systemd(file.path, file.content) for file in sources.loaded}
    at_boot = [line for file in sources.systemd for line in parsed[file.path].lines]
    by_hand = [line for f in sources.procps for line in syntax.as_procps(f.path, f.content)]
    host = hosts.read(target, at_boot + by_hand, whole_host=whole_host)
    if sources.raised and host.patched is not False:
        return predict(sources.with_patch(), target, whole_host=whole_host)

    plan = _after_command_line(loaders.systemd(at_boot, host.matches), host.command_line)
    procps_plan = loaders.procps(by_hand, host.matches)
    boot = simulation.run(plan.steps, host, at_boot=True, skips_equal=True)
    return Prediction(
        sources,
        host,
        whole_host,
        parsed,
        frozenset(file.path for file in sources.loaded if file.vendor),
        plan,
        boot,
        procps_plan,
        simulation.run(procps_plan.steps, host, at_boot=not whole_host, skips_equal=False),
        *service_writes.settle(plan.steps, boot, sources, host),
    )


def _after_command_line(plan: Plan, given: Sequence[Line]) -> Plan:
    """The kernel sets the `sysctl.*=` on its command line before any loader runs."""
    lines = dict(plan.lines)
    for line in reversed(given):
        lines[line.path] = [line, *lines.get(line.path, ())]
    return Plan([*loaders.in_turn(given), *plan.steps], lines)

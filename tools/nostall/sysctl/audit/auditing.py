# SPDX-License-Identifier: GPL-2.0-only
"""The result of `audit` and `check`, and its JSON form."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nostall.sysctl import keys
from nostall.sysctl.audit import waiver_matching
from nostall.sysctl.audit.findings import Finding
from nostall.sysctl.files import sources, syntax
from nostall.sysctl.files.arguments import read_files
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import Sources
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names, spelling
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.prediction import Prediction, predict
from nostall.text import printable

FORMAT_VERSION = 1


class Setting(NamedTuple):
    next_boot: str | None
    source: str | None
    overridden: Sequence[str]
    live: str | None
    procps: str | None
    container: str | None
    verified: bool


class Report(NamedTuple):
    kernel: str
    files: Sequence[str]
    settings: Mapping[str, Setting]
    findings: Sequence[Finding]
    waived: Sequence[waiver_matching.Waived] = ()
    host: str | None = None

    @property
    def failed(self) -> bool:
        return any(finding.severity != "note" for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "host": self.host,
            "kernel": self.kernel,
            "files": self.files,
            "settings": {name: setting._asdict() for name, setting in self.settings.items()},
            "findings": [finding._asdict() for finding in self.findings],
            "waived": [each.as_json() for each in self.waived],
        }


def audit(target: Target) -> Report:
    prediction = predict(sources.discover(target.root), target, whole_host=True)
    return report(prediction, target)._replace(host=_host_name(target))


def _host_name(target: Target) -> str | None:
    text = target.image.text("/etc/hostname") if target.image else os.uname().nodename
    found = re.search(r"(?m)^\s*([\w.-]{1,253})\s*$", text)
    return found[1] if found else None


def check(given: Iterable[str], target: Target) -> Report:
    return report(predict(Sources.of(read_files(given)), target, whole_host=False), target)


def report(prediction: Prediction, target: Target | None = None) -> Report:
    """Without a target, only the waivers in the files themselves count."""
    sifted = waiver_matching.judge(prediction, target or Target(Root.empty()))
    return Report(
        keys.show_version(prediction.host.version),
        [printable(file.path) for file in prediction.sources.systemd],
        _settings(prediction),
        sifted.findings,
        sifted.waived,
    )


def _settings(prediction: Prediction) -> dict[str, Setting]:
    host, boot = prediction.host, prediction.settled
    doubtful = {write.step.path for write in boot.writes if not write.outcome.certain}
    tuned = host.tuners.tuned.settings
    doubtful.update(path for path in tuned if "${" in tuned[path].value)
    settings = {}
    for path in sorted(set(_paths(prediction))):
        winner = prediction.decider(path)
        lines = prediction.plan.lines.get(path, ())
        losers = (
            [line for line in lines if line != winner]
            if path in prediction.rewrites
            else lines[:-1]
        )
        settings[printable(names.dotted(path))] = Setting(
            next_boot=_shown(boot.values.get(path)),
            source=printable(winner.place) if winner else None,
            overridden=[printable(line.place) for line in losers],
            live=_shown((host.live or {}).get(path)),
            procps=_shown(prediction.procps.values.get(path)),
            container=_shown(simulation.in_container(path, boot, host)),
            verified=bool(keys.lookup(path)) and path not in doubtful,
        )
    return settings


def _paths(prediction: Prediction) -> Iterator[str]:
    """Every key that the files name, and the known keys that a broken line or file was to set."""
    paths = [*prediction.plan.lines, *prediction.procps_plan.lines]
    for file in prediction.sources.loaded:
        if codec := syntax.wide_encoding(file.content):
            meant = syntax.as_systemd(file.path, file.content.decode(codec, "replace").encode())
            paths += [line.path for line in meant.lines if keys.lookup(line.path)]
    for path in paths:
        if not spelling.is_malformed(path):
            yield path
        elif keys.lookup(visible := spelling.visible_part(path)):
            yield visible


def _shown(value: str | None) -> str | None:
    return value and printable(value)

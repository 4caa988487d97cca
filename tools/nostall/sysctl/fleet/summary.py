# SPDX-License-Identifier: GPL-2.0-only
"""Findings by kind, and the hosts whose values are not those of the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nostall.sysctl import keys
from nostall.sysctl.audit.findings import SEVERITIES
from nostall.sysctl.files import syntax
from nostall.sysctl.fleet.audits import Audit, Kind, Unread
from nostall.sysctl.keys import names

FORMAT_VERSION = 1
KERNEL = "kernel"  # among the differences, beside the keys


class Tally(NamedTuple):
    severity: str
    code: str
    hosts: Sequence[str]
    subjects: Mapping[str, Sequence[str]]  # the hosts, for each key or file


class Difference(NamedTuple):
    key: str
    value: str | None
    usual: str | None
    usual_hosts: int


class Group(NamedTuple):
    """Hosts that differ from the rest in the same way."""

    hosts: Sequence[str]
    differences: Sequence[Difference]


class Summary(NamedTuple):
    hosts: Sequence[str]
    findings: Sequence[Tally]
    differing: Sequence[Group]
    unread: Sequence[Unread]

    @property
    def failing(self) -> list[str]:
        grave = (tally for tally in self.findings if tally.severity != "note")
        return sorted({host for tally in grave for host in tally.hosts})

    @property
    def failed(self) -> bool:
        return bool(self.failing or self.unread)

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "hosts": self.hosts,
            "failing": self.failing,
            "findings": [tally._asdict() for tally in self.findings],
            "differing": [
                {"hosts": hosts, "differences": [each._asdict() for each in differences]}
                for hosts, differences in self.differing
            ],
            "unread": [each._asdict() for each in self.unread],
        }


def summarise(audits: Sequence[Audit], unread: Sequence[Unread] = ()) -> Summary:
    tallies = sorted(
        _tallies(audits), key=lambda t: (SEVERITIES.index(t.severity), -len(t.hosts), t.code)
    )
    return Summary([audit.host for audit in audits], tallies, _groups(audits), unread)


def _tallies(audits: Sequence[Audit]) -> Iterator[Tally]:
    found: dict[Kind, dict[str, list[str]]] = {}
    for audit in audits:
        for kind, subject in set(audit.findings):
            found.setdefault(kind, {}).setdefault(subject, []).append(audit.host)
    for kind, subjects in found.items():
        commonest = sorted(subjects.items(), key=lambda item: (-len(item[1]), item[0]))
        hosts = sorted({host for some in subjects.values() for host in some})
        yield Tally(*kind, hosts, {subject: some for subject, some in commonest if subject})


def _groups(audits: Sequence[Audit]) -> list[Group]:
    by_key: dict[str, dict[str, str | None]] = {}
    for audit in audits:
        for key, value in (*audit.values.items(), (KERNEL, audit.kernel)):
            by_key.setdefault(key, {})[audit.host] = value
    by_host: dict[str, list[Difference]] = {}
    for key, held in sorted(by_key.items()):
        counts = Counter(held.values())
        # Interfaces have other names on each host, so there a missing key is no difference.
        if not keys.interface_of(names.to_path(key)):
            counts[None] = len(audits) - len(held)
        ((usual, count),) = counts.most_common(1)
        if usual is not None and counts[None]:
            held = {audit.host: held.get(audit.host) for audit in audits}
        for host, own in held.items():
            if own != usual:
                # An earlier release's audit can hold a secret.
                shown, common = (each and syntax.hidden_value(key, each) for each in (own, usual))
                by_host.setdefault(host, []).append(Difference(key, shown, common, count))
    groups: dict[tuple[Difference, ...], list[str]] = {}
    for host, differences in sorted(by_host.items()):
        groups.setdefault(tuple(differences), []).append(host)
    # The rarest first: a large group is most often another role.
    return sorted(
        (Group(hosts, kind) for kind, hosts in groups.items()), key=lambda g: len(g.hosts)
    )

# SPDX-License-Identifier: GPL-2.0-only
"""Findings about `all` and an interface's own key, where a line is not what counts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nostall.sysctl import keys
from nostall.sysctl.audit.findings import Finding, about_key
from nostall.sysctl.audit.rules.protections import KEEP_THE_SAFER
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import names, values
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.prediction import Prediction

CODE = "all-or-interface"
_HOW = {
    "larger": "The larger of `all` and an interface's own value counts",
    "smaller": "The smaller of `all` and an interface's own value counts",
    "either": "This is on if either `all` or an interface's own value is",
    "both": "This is on only if both `all` and an interface's own value are",
    "own": "For this key `all` reaches no interface",
}
_ROUTER = " With forwarding on, only 2 accepts advertisements, so their default route is lost."


def combined(rule: str, of_all: int, own: int) -> int:
    """The value that counts on an interface."""
    return {
        "larger": max(of_all, own),
        "smaller": min(of_all, own),
        "either": int(bool(of_all or own)),
        "both": int(bool(of_all and own)),
        "own": own,
    }[rule]


class _Family(NamedTuple):
    """One key, on `all`, `default` and each interface that a line reaches."""

    pattern: str
    lines: Mapping[str, Line]
    prediction: Prediction

    def path(self, interface: str) -> str:
        return self.pattern.replace("*", interface)

    def name(self, interface: str) -> str:
        return names.dotted(self.path(interface))

    def value(self, interface: str) -> int | None:
        return next(iter(self.prediction.numbers(self.path(interface))), None)

    def is_local(self, interface: str) -> bool:
        return interface in self.lines and self.prediction.is_local(self.lines[interface])

    def by_pattern(self, interface: str) -> bool:
        return interface in self.lines and names.is_pattern(self.lines[interface].path)

    def forwards(self, interface: str) -> bool:
        folder = self.path(interface).rpartition("/")[0]
        return any(self.prediction.numbers(f"{folder}/forwarding"))

    def rule(self, interface: str) -> str:
        rule = keys.all_and_interface()[self.pattern]
        if rule == "by-forwarding":
            return "both" if self.forwards(interface) else "either"
        return rule

    def instead_of(self, wanted: str, interface: str) -> int | None:
        """What counts on the interface, if that is not the value of `wanted`."""
        rule, of_all, own = self.rule(interface), self.value("all"), self.value(interface)
        if of_all is None or own is None:
            return None
        counts, asked = combined(rule, of_all, own), of_all if wanted == "all" else own
        return None if counts == combined(rule, asked, asked) else counts

    def is_as_booted(self, interface: str) -> bool:
        path = self.path(interface)
        return str(self.value(interface)) == simulation.default(path, self.prediction.host)

    def origin(self, interface: str) -> str:
        line = self.lines.get(interface)
        return f"from {line.place}" if line else "by default"

    def where(self, interface: str, mine: Line) -> str:
        """Where a line must go to beat the one that this has now."""
        name = self.lines.get(interface, mine).file.rpartition("/")[2]
        return f", in a file that sorts after {name}" * (name > mine.file.rpartition("/")[2])


def judge(prediction: Prediction) -> Iterator[Finding]:
    families: dict[str, dict[str, Line]] = {}
    for path in prediction.settled.values:
        pattern, interface = keys.generic(path)
        if pattern in keys.all_and_interface() and (line := prediction.decider(path)):
            families.setdefault(pattern, {})[interface] = line
    for pattern, lines in families.items():
        family = _Family(pattern, lines, prediction)
        yield from _interfaces_lose(family)
        if family.is_local("all"):
            yield from _all_loses(family)


def _interfaces_lose(family: _Family) -> Iterator[Finding]:
    told = set()
    for interface, line in family.lines.items():
        # Whoever sets both `all` and `default` means `all` to count.
        meant = interface in keys.TEMPLATES and family.is_local("all")
        if meant or line in told or not family.is_local(interface):
            continue
        counts, own = family.instead_of(interface, interface), family.value(interface)
        if counts is None or own is None:
            continue
        remedy = (
            f"Set {family.name('all')} to {own} too{family.where('all', line)}, and give other "
            "interfaces their own lines."
        )
        if keys.is_safer(family.pattern, counts, own):
            # Lines that only repeat the kernel's defaults ask for nothing.
            if family.is_as_booted("all") and family.is_as_booted(interface):
                continue
            remedy = KEEP_THE_SAFER
        told.add(line)
        message = (
            f"{_HOW[family.rule(interface)]}, and `all` is {family.value('all')} "
            f"{family.origin('all')}, so {counts} takes effect. {remedy}"
        )
        yield about_key(CODE, line, line.path, message)


def _all_loses(family: _Family) -> Iterator[Finding]:
    # In an image, lo stands for all that a pattern matches.
    named = [name for name in family.lines if name not in (*keys.TEMPLATES, "lo")]
    named += ["lo"] * family.by_pattern("lo")
    if any(map(family.is_local, named)):
        return  # the interfaces have lines of their own, so their values are meant
    line, path, wanted = family.lines["all"], family.path("all"), family.value("all")
    chosen = family.value("default") if family.is_local("default") else None
    for interface in named if family.by_pattern("lo") else (*named, "default"):
        counts, own = family.instead_of("all", interface), family.value(interface)
        if counts is not None and own != chosen:
            which = "interfaces have" if interface in ("lo", "default") else f"{interface} has"
            lost = path == "net/ipv6/conf/all/accept_ra" and wanted == 2
            remedy = (
                KEEP_THE_SAFER
                if keys.is_safer(path, counts, wanted or 0)
                else f"Set {family.name('*')} and {family.name('default')} to {wanted} too"
                f"{family.where(interface, line)}."
            )
            message = (
                f"{_HOW[family.rule(interface)]}, and {which} {own} {family.origin(interface)}, "
                f"so {counts} takes effect.{_ROUTER * (lost and family.forwards(interface))} "
                f"{remedy}"
            )
            yield about_key(CODE, line, path, message)
            return
    # IPv4 copies `default` to each interface that has no address yet. IPv6 does not.
    initial = (family.prediction.host.key(path) or keys.Key()).default
    if any(keys.is_safer(path, number, wanted or 0) for number in values.numbers(initial)):
        return
    if not named and family.rule("default") == "own" and "ipv6" in path and initial != str(wanted):
        message = (
            f"{_HOW['own']}, and `default` only those that appear after the files are read. "
            f"To reach the others, set {family.name('*')} too."
        )
        yield about_key(CODE, line, path, message, mild=True)

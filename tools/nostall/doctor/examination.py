# SPDX-License-Identifier: GPL-2.0-only
"""Reading everything once, and letting each check judge. One that fails costs no other."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from nostall.doctor import check, unexplained
from nostall.doctor.check import (
    Answer,
    Check,
    Finding,
    History,
    Note,
    PatchVerdict,
    Reader,
    Readings,
    Scene,
    Seen,
)
from nostall.doctor.checks import CHECKS
from nostall.doctor.result import PATCHES, Result
from nostall.errors import NostallError
from nostall.flows import remedies, tunables
from nostall.flows.report import report
from nostall.flows.watching import sampling
from nostall.flows.watching.choosing import Selection
from nostall.proc import namespaces
from nostall.proc.records import Namespace
from nostall.sysctl.files.sources import File

FLOWS = 10
# Each namespace's, by its identity. Under None are those of the checks of the whole host.
AllReadings = dict[Optional[int], Readings]


class Look(NamedTuple):
    host: Seen
    unchecked: Sequence[str]
    readings: AllReadings


def examine(seconds: float, waivers: File | None) -> Result:
    return judge(look(seconds, waivers), CHECKS)


def places() -> tuple[list[Namespace], list[str]]:
    """The namespaces to look into, and what that leaves out."""
    if os.geteuid():
        return [namespaces.OWN], ["containers, and who owns others' sockets, which need root"]
    if namespaces.identity(namespaces.HOST) not in (None, namespaces.identity(namespaces.OWN)):
        return [namespaces.OWN], ["other network namespaces, since this ran inside one"]
    return [namespaces.OWN, *namespaces.others()], []


def _readers(in_each: bool, *, gauges: bool = True) -> list[tuple[Reader]]:
    chosen = [each for each in CHECKS if each.in_each_namespace == in_each]
    readers = [reader for each in chosen for reader in each.counts]
    readers += (reader for each in chosen for reader in each.gauges if gauges)
    return [(reader,) for reader in (*readers, *unexplained.COUNTS * in_each)]


def look(seconds: float, waivers: File | None, earlier: AllReadings | None = None) -> Look:
    """Counts go back to the `earlier` readings, so that nothing between the two is missed."""
    machine = remedies.this_machine(tunables.host_keys())
    others, unchecked = places()
    where: dict[int | None, Namespace] = {namespaces.identity(each) or 0: each for each in others}
    where[None] = machine.host_namespace or namespaces.OWN

    def read_all() -> AllReadings:
        return {key: check.read(place, _readers(key is not None)) for key, place in where.items()}

    before, began = read_all(), time.monotonic()
    for key in before.keys() & (earlier := earlier or {}).keys():
        counts = _readers(key is not None, gauges=False)
        before[key].update((each, earlier[key][each]) for each in counts)
    try:
        watch = sampling.watch(seconds, Selection(FLOWS), others)
    except (NostallError, OSError) as error:
        traffic = None
        unchecked.append(f"connections, since {error}")
        time.sleep(max(began + seconds - time.monotonic(), 0))
    else:
        traffic = report(watch, seconds, FLOWS, machine)
        unchecked += watch.unseen
    after = read_all()
    everywhere: list[Seen] = []
    scene = Scene(machine, time.monotonic() - began, traffic, waivers, everywhere)
    seen = {key: Seen(place, scene, before[key], after[key]) for key, place in where.items()}
    # A container may end at any time.
    everywhere += (
        each
        for key, each in seen.items()
        if key is not None and (namespaces.identity(each.namespace) or 0) == key
    )
    return Look(seen[None], unchecked, after)


def _answers(each: Check, host: Seen, failures: list[str]) -> Iterator[Answer]:
    for seen in host.scene.everywhere if each.in_each_namespace else [host]:
        try:
            for answer in each.judge(seen):
                if isinstance(answer, Finding) and each.in_each_namespace:
                    answer = answer._replace(namespace=seen.namespace.name)
                yield answer
        except (NostallError, OSError) as error:
            failures.append(f"{each.subject}, since {_reason(error)}")


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} cannot be read ({error.strerror})"
    return str(error)


def judge(looked: Look, checks: Sequence[Check]) -> Result:
    answers: list[Answer] = []
    checked, unchecked = [], list(looked.unchecked)
    for each in checks:
        failures: list[str] = []
        answers += _answers(each, looked.host, failures)
        unchecked += failures
        checked += [each.subject] * (not failures)
    findings = [answer for answer in answers if isinstance(answer, Finding)]
    since_boot = Counter[str]()
    patches = {name: PatchVerdict(name, "unknown", "it was not checked") for name in PATCHES}
    for answer in answers:
        if isinstance(answer, History):
            since_boot[answer.what] += answer.events
        elif isinstance(answer, PatchVerdict):
            patches[answer.patch] = answer
    scene = looked.host.scene
    return Result(
        findings=findings,
        notes=[answer.text for answer in answers if isinstance(answer, Note)],
        checked=list(dict.fromkeys(checked)),
        unchecked=list(dict.fromkeys(unchecked)),
        patches=list(patches.values()),
        since_boot=since_boot,
        unexplained=unexplained.left_by(findings, scene.everywhere),
        volume=unexplained.traffic(scene.everywhere),
        traffic=scene.traffic,
    )

# SPDX-License-Identifier: GPL-2.0-only
"""What services write after systemd-sysctl has run, and what the kernel then holds."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from nostall.sysctl.files import syntax
from nostall.sysctl.files.sources import LOCAL_FOLDER, SYSCTL_CONF, VOLATILE_FOLDER, File, Sources
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.host.facts import Host
from nostall.sysctl.keys import names, values
from nostall.sysctl.predict import loaders, simulation
from nostall.sysctl.predict.loaders import Step
from nostall.sysctl.predict.simulation import Result

# With `reload`, TuneD writes a line of the host's own files.
Writer = Literal["ufw", "tuned", "reload", "docker", "kubelet"]


class Rewrite(NamedTuple):
    writer: Writer
    line: Line


def settle(
    steps: Sequence[Step], boot: Result, sources: Sources, host: Host
) -> tuple[Result, Mapping[str, Rewrite]]:
    """The state once the boot has finished, and the last to write each key after systemd."""
    later = list(_steps(boot, sources, host))
    if not later:
        return boot, {}
    every = [*steps, *(step for _, step in later)]
    settled = simulation.run(every, host, at_boot=True, skips_equal=True)
    rewrites = {
        step.path: Rewrite(writer, step.line)
        for (writer, step), write in zip(later, settled.writes[len(steps) :])
        if write.outcome.value is not None
    }
    writers = {step: writer for writer, step in later if writer != "reload"}
    for path, step in settled.changed_by.items():
        if step in writers:
            rewrites[path] = Rewrite(writers[step], step.line)
    return settled, rewrites


def _steps(boot: Result, sources: Sources, host: Host) -> Iterator[tuple[Writer, Step]]:
    """In the order of their units: ufw before the network, TuneD after it, and then the rest."""
    tuners = host.tuners
    groups: dict[Writer, Sequence[Step]] = {
        "ufw": loaders.procps(tuners.ufw, host.matches).steps,
        "tuned": loaders.in_turn(_profile(boot, host)),
        "reload": loaders.in_turn(_reloaded(sources, host)) if tuners.tuned.reapplies else (),
        "docker": loaders.in_turn(tuners.docker),
        "kubelet": loaders.in_turn(tuners.kubelet),
    }
    return ((writer, step) for writer, steps in groups.items() for step in steps)


def _profile(boot: Result, host: Host) -> Iterator[Line]:
    """Less what only TuneD can work out, from a variable or a function."""
    for path, (value, _, file, number) in host.tuners.tuned.settings.items():
        if bound := re.fullmatch(r"([<>])\s*(\d{1,20})", value):
            now = values.numbers(simulation.value_after(path, boot, host))
            if not now or (now[0] >= int(bound[2])) == (bound[1] == ">"):
                continue
            value = bound[2]
        if "${" not in value:
            yield Line(file, number, path, value)


def _reloaded(sources: Sources, host: Host) -> Iterator[Line]:
    """TuneD writes every line. It knows no patterns, and no - before a key."""
    for file in _reloaded_files(sources):
        for number, text in enumerate(syntax.LINE_END.split(syntax.text_of(file.content)), start=1):
            name, equals, value = (part.strip() for part in text.partition("="))
            if any(fnmatch.fnmatchcase(name, each) for each in host.tuners.tuned.not_reapplied):
                continue
            if equals and name[:1].isalpha() and not names.is_pattern(path := names.to_path(name)):
                yield Line(file.path, number, path, value)


def _reloaded_files(sources: Sources) -> list[File]:
    """Not those in /usr/lib. Unlike the loaders, it lets a file in /run hide one in /etc."""
    every = [*sources.loaded, *(file for file, _ in sources.hidden)]
    chosen = {
        file.name: file
        for folder in (LOCAL_FOLDER, VOLATILE_FOLDER)
        for file in every
        if file.path == f"{folder}/{file.name}"
    }
    files = [chosen[name] for name in sorted(chosen)]
    # procps reads /etc/sysctl.conf last too, which a link can give a second name.
    *others, last = sources.procps or [File("")]
    return [*files, last] if last.path == SYSCTL_CONF or last in others else files

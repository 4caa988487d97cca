# SPDX-License-Identifier: GPL-2.0-only
"""A change to a host's files and values, and whether the running kernel can take it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import paths
from nostall.errors import CheckFailedError
from nostall.sysctl import keys
from nostall.sysctl.audit.findings import Finding
from nostall.sysctl.change import diffs, refused_lines
from nostall.sysctl.change.refused_lines import RefusedLine
from nostall.sysctl.files import fallback
from nostall.sysctl.files.disk import Entry
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import LOCAL_FOLDER, File
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import LIMIT, Host
from nostall.sysctl.keys import names, values
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.loaders import Step
from nostall.text import printable


class FileChange(NamedTuple):
    name: str  # in /etc/sysctl.d, or a path from the root
    before: Entry | None
    content: bytes
    link: str | None = None

    @property
    def after(self) -> Entry:
        kept = self.before if self.before and self.before.link is None else Entry()
        return kept._replace(content=self.content, link=self.link)


class Change(NamedTuple):
    files: Sequence[FileChange] = ()
    steps: Sequence[Step] = ()
    before: Mapping[str, str] = {}  # every key that the steps can change
    after: Mapping[str, str] = {}
    findings: Sequence[Finding] = ()

    @property
    def is_empty(self) -> bool:
        return not self.files and not self.steps


def path_of(name: str) -> str:
    """Where a FileChange's file is, as its host sees it."""
    return name if name.startswith("/") else f"{LOCAL_FOLDER}/{name}"


def on_disk(root: Root, name: str) -> Path:
    folder, _, leaf = path_of(name).rpartition("/")
    if root == Root() and name.startswith("/"):
        # Between a fix and its undo, the folder's owner could have made it a link.
        paths.refuse_planted(Path(folder or "/"))
    return root.on_disk(folder) / leaf


def installed_name(file: File) -> str:
    """The loaders read only *.conf, and systemd nothing that begins with a dot."""
    name = file.name.lstrip(".")
    return name if name.endswith(".conf") else f"{name}.conf"


def refuse(found: Iterable[RefusedLine]) -> None:
    for line in found:
        raise CheckFailedError(f"nothing was changed. {line}")


def live_change(wanted: Sequence[Step], host: Host) -> Change:
    now = host.live or {}
    steps = []
    for step in sorted(wanted, key=lambda step: step.path != LIMIT):
        key = keys.lookup(step.path, host.version)
        if step.path not in now and (step.line.optional or (key and key.patch)):
            continue
        if reason := _obstacle(step, host):
            refuse([RefusedLine(step.line, step.path, reason)])
        steps.append(step)

    result = simulation.run(steps, host, at_boot=False, skips_equal=True)
    for step, outcome, _ in result.writes:
        if outcome.error and not step.line.optional:
            raise CheckFailedError(
                printable(
                    f"nothing was changed. {step.line.place}: the running kernel would reject "
                    f"{names.dotted(step.path)}, as {outcome.error}. Correct the value"
                )
            )
    after = {path: value for path, value in result.state.items() if now.get(path) is not None}
    if all(values.same(value, now[path] or "") for path, value in after.items()):
        return Change()
    touched = [*after, *(path for step in steps for path in also_touched(step.path))]
    before = {path: value for path, value in live.read_all(touched).items() if value is not None}
    return Change((), [w.step for w in result.writes if not w.outcome.error], before, after)


def _obstacle(step: Step, host: Host) -> str | None:
    now, key = host.live or {}, keys.lookup(step.path, host.version) or keys.Key()
    if step.path not in now:
        return "does not exist now. Load its module, correct the name, or prefix it with a -"
    if (current := now[step.path]) is None:
        return refused_lines.UNREADABLE
    if reason := refused_lines.of_write(key, step.text, current):
        return reason
    if not values.same(step.text, current) and not live.is_writable(step.path):
        return "is read-only here. Delete the line, or apply it on the host itself"
    return None


def also_touched(path: str, listing: names.Listing | None = live.listing) -> list[str]:
    """Keys that a write may change too. Without a listing, `*` stands for each interface."""
    key = keys.lookup(path) or keys.Key()
    touched = [names.to_path(name) for name in key.coupled]
    # Interfaces that have no value of their own follow the default, and some follow `all`.
    for template in keys.TEMPLATES:
        if f"/{template}/" in path:
            pattern = path.replace(f"/{template}/", "/*/", 1)
            touched += names.expand(pattern, listing) if listing else [pattern]
    return touched


def describe(change: Change) -> Iterator[str]:
    for file in reversed(change.files):
        if file.name in (fallback.SCRIPT, fallback.UNIT, fallback.ENABLED) and not file.before:
            yield f"{file.name} is added, to raise the buffers only on a patched kernel."
        else:
            yield from diffs.lines(path_of(file.name), file.before, file.after)
    for path, value in change.after.items():
        if not values.same(value, before_value := change.before.get(path, "")):
            yield printable(f"{names.dotted(path)}: {before_value} -> {value}")
            if (key := keys.lookup(path)) and key.caution:
                yield f"    {key.caution}"

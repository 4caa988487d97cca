# SPDX-License-Identifier: GPL-2.0-only
"""What `apply` would change, and whether it may. Nothing here writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import paths
from nostall.errors import CheckFailedError, NostallError
from nostall.sysctl import keys
from nostall.sysctl.audit import waiver_matching
from nostall.sysctl.audit.findings import Finding, RefusedError
from nostall.sysctl.change import diffs, refused_lines
from nostall.sysctl.change.refused_lines import RefusedLine
from nostall.sysctl.files import disk, profiles, sources
from nostall.sysctl.files.disk import Entry
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import LOCAL_FOLDER, File, Sources
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import LIMIT, Host, Target
from nostall.sysctl.keys import names, values
from nostall.sysctl.predict import simulation
from nostall.sysctl.predict.loaders import Step
from nostall.sysctl.predict.prediction import Prediction, predict
from nostall.text import decode, printable

# Warnings that tell of the host more than of the file, and do not stop an apply.
_TOLERATED = (
    *("beyond-tcp-mem", "module-not-loaded", "overridden", "bad-waivers"),
    "all-or-interface",
)
# What the rest of the host does to our lines.
_FROM_OUTSIDE = (
    *("overridden", "changed-by-other-key", "loaders-disagree", "hidden-file", "rejected"),
    *("owned-by-tuned", "owned-by-bpftune", "beyond-tcp-mem", "module-not-loaded"),
    *("owned-by-ufw", "owned-by-docker", "owned-by-kubelet", "all-or-interface"),
)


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
    files: Sequence[FileChange]
    steps: Sequence[Step]
    before: Mapping[str, str]  # every key that the steps can change
    after: Mapping[str, str]
    findings: Sequence[Finding]

    @property
    def is_empty(self) -> bool:
        return not self.files and not self.steps


def local_folder(root: Root) -> Path:
    return root.outside(root.resolve(LOCAL_FOLDER))


def path_of(name: str) -> str:
    """Where a FileChange's file is, as its host sees it."""
    return name if name.startswith("/") else f"{LOCAL_FOLDER}/{name}"


def on_disk(root: Root, name: str) -> Path:
    folder, _, leaf = path_of(name).rpartition("/")
    if root == Root() and name.startswith("/"):
        # Between a fix and its undo, the folder's owner could have made it a link.
        paths.refuse_planted(Path(folder or "/"))
    return root.outside(root.resolve(folder)) / leaf


def installed_name(file: File) -> str:
    """The loaders read only *.conf, and systemd nothing that begins with a dot."""
    name = file.name.lstrip(".")
    return name if name.endswith(".conf") else f"{name}.conf"


def prepare(given: Sequence[File], target: Target, *, force: bool) -> Change:
    alone = predict(Sources.of(given), target, whole_host=False)
    placed = [File(f"{LOCAL_FOLDER}/{installed_name(file)}", file.content) for file in given]
    together = predict(sources.discover(target.root, placed), target, whole_host=True)
    ours = {file.path for file in placed}
    outside = [f for f in judged(together, target) if f.file in ours or f.code == "hidden-file"]
    own = judged(alone, target)
    if not any(finding.code == "huge-without-limit" for finding in outside) and _limited(together):
        own = [finding for finding in own if finding.code != "huge-without-limit"]
    _refuse_obstacles(refused_lines.secrets(alone))
    _refuse_faults(own, target, force)
    if not force and (empty := [file.path for file in given if not file.content]):
        raise CheckFailedError(
            f"nothing was changed. {printable(empty[0])} is empty, as after a failed command. "
            "If it is meant to mask another file, add --force"
        )

    told = [f for f in own if f.code not in _FROM_OUTSIDE and f.code != "assumption"]
    told += [
        finding
        for finding in outside
        if finding.code in _FROM_OUTSIDE
        and (finding.file in ours or any(path in finding.message for path in ours))
    ]
    # Backwards, so that the collapse limit is on disk before the buffers that need it.
    files = [
        change
        for file in reversed(sources.in_boot_order(placed))
        if (change := _file_change(file, target.root))
    ]
    writes = [w for w in alone.boot.writes if w.absence in (None, "module", "unknown")]
    if target.image:
        _refuse_obstacles(refused_lines.irreversible(alone))
        return Change(files, [], {}, {}, told)
    steps = [w.step for w in writes if not _yields(w.step, together, ours)]
    return Change(files, *live_change(steps, alone.host), told)


def judged(prediction: Prediction, target: Target) -> list[Finding]:
    """A waived warning becomes a note. An error stays, as its line could not be applied."""
    sifted = waiver_matching.judge(prediction, target)
    waived = [w.finding if w.finding.severity == "error" else w.as_note() for w in sifted.waived]
    return [f for f in (*sifted.findings, *waived) if f.code != "stale-waiver"]


def _limited(together: Prediction) -> bool:
    """Whether the host's other files set the collapse limit, and its kernel has it now."""
    now = together.host.live
    limit = together.boot.values.get(LIMIT, "0")
    return limit != "0" and (now is None or now.get(LIMIT) == limit)


def needs_force(finding: Finding) -> bool:
    return finding.severity == "warning" and finding.code not in _TOLERATED


def _refuse_obstacles(found: Iterable[RefusedLine]) -> None:
    for obstacle in found:
        raise CheckFailedError(f"nothing was changed. {obstacle}")


def _refuse_faults(findings: Sequence[Finding], target: Target, force: bool) -> None:
    if errors := [finding for finding in findings if finding.severity == "error"]:
        raise RefusedError("nothing was changed. Correct the errors above", errors)
    warnings = list(filter(needs_force, findings))
    if warnings and not force:
        huge = any(finding.code == "huge-without-limit" for finding in warnings)
        remedy = (
            "These buffers need the collapse limit. Use "
            f"{target.command('apply', 'conservative')} instead, or accept the "
            "stalls with --force"
            if huge
            else "Correct the warnings above, or accept them with --force"
        )
        why_unwaived = [
            finding for finding in findings if finding.code in waiver_matching.ABOUT_WAIVERS
        ]
        raise RefusedError(f"nothing was changed. {remedy}", [*warnings, *why_unwaived])


def _file_change(file: File, root: Root) -> FileChange | None:
    try:
        before = disk.read(local_folder(root) / file.name)
    except OSError as error:
        raise NostallError(
            f"cannot replace {printable(file.path)}, as {error.strerror}. Move it away first"
        ) from None
    if before and root.text(file.path) == decode(file.content):
        return None
    return FileChange(file.name, before, file.content)


def _yields(step: Step, together: Prediction, ours: set[str]) -> bool:
    """Among our own profiles the same one wins now as at boot, whichever was applied last."""
    winner = together.winner(step.path)
    if not winner or winner.file in ours:
        return False
    return all(profiles.is_ours(file) for file in (winner.file, *ours))


def live_change(
    wanted: Sequence[Step], host: Host
) -> tuple[list[Step], dict[str, str], dict[str, str]]:
    now = host.live or {}
    steps = []
    for step in sorted(wanted, key=lambda step: step.path != LIMIT):
        key = keys.lookup(step.path, host.version)
        if step.path not in now and (step.line.optional or (key and key.patch)):
            continue
        if reason := _obstacle(step, host):
            _refuse_obstacles([RefusedLine(step.line, step.path, reason)])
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
        return [], {}, {}
    touched = [*after, *(path for step in steps for path in also_touched(step.path))]
    before = {path: value for path, value in live.read_all(touched).items() if value is not None}
    return [write.step for write in result.writes if not write.outcome.error], before, after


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
        yield from diffs.lines(path_of(file.name), file.before, file.after)
    for path, value in change.after.items():
        if not values.same(value, before_value := change.before.get(path, "")):
            yield printable(f"{names.dotted(path)}: {before_value} -> {value}")
            if (key := keys.lookup(path)) and key.caution:
                yield f"    {key.caution}"

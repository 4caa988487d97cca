# SPDX-License-Identifier: GPL-2.0-only
"""What `apply` would change, and whether it may. Nothing here writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nostall import hiding
from nostall.errors import CheckFailedError, NostallError
from nostall.sysctl.audit import waiver_matching
from nostall.sysctl.audit.findings import Finding, RefusedError
from nostall.sysctl.change import changeset, merging, refused_lines
from nostall.sysctl.change.changeset import Change, FileChange
from nostall.sysctl.files import arguments, disk, fallback, profiles, sources, syntax
from nostall.sysctl.files.profiles import OWN_FILE
from nostall.sysctl.files.root import Root
from nostall.sysctl.files.sources import LOCAL_FOLDER, File, Sources
from nostall.sysctl.host.facts import LIMIT, Target
from nostall.sysctl.keys import names
from nostall.sysctl.predict.loaders import Step
from nostall.sysctl.predict.prediction import Prediction, predict
from nostall.text import decode, encode, printable

# Warnings that tell of the host more than of the file, and do not stop an apply.
_TOLERATED = (
    *("beyond-tcp-mem", "module-not-loaded", "overridden", "bad-waivers"),
    "all-or-interface",
)
# What keeps a line from holding after a reboot.
_OVERRIDING = (
    *("overridden", "changed-by-other-key", "rejected", "module-not-loaded"),
    *(f"owned-by-{service}" for service in ("tuned", "bpftune", "ufw", "docker", "kubelet")),
)
# What the rest of the host does to our lines.
_FROM_OUTSIDE = (
    *_OVERRIDING,
    *("loaders-disagree", "hidden-file", "beyond-tcp-mem", "all-or-interface"),
)


def prepare(given: Sequence[File], target: Target, *, force: bool) -> Change:
    """Files with a name are installed under it. The others are merged into our own file."""
    nameless = [file for file in given if file.piped_as]
    earlier = [merging.present(target.root)] if nameless else []
    _refuse_namesakes(given, earlier)
    named = sources.in_boot_order(file for file in given if not file.piped_as)
    # New settings are judged after those that our file has, which can bound them.
    ordered = [*named, *(merging.remainder(old, nameless) for old in earlier), *nameless]
    alone = predict(Sources.in_order(ordered), target, whole_host=False)
    asked = {file.path: file for file in given}
    own = [f for f in judged(alone, target) if not (earlier and f.file == OWN_FILE)]
    changeset.refuse(each for each in refused_lines.secrets(alone) if each.line.file in asked)
    if errors := [finding for finding in own if finding.severity == "error"]:
        raise RefusedError("nothing was changed. Correct the errors above", errors)

    placed = _placed(given, earlier, target.root)
    together = _on_host(placed, target)
    if together.limits_collapses() and (safe := falling_back(given, alone)) != list(given):
        together = _on_host(placed := _placed(safe, earlier, target.root), target)
    if _is_limited(together):
        own = [finding for finding in own if finding.code != "huge-without-limit"]
    if not force:
        _refuse_warnings(own, given, target)

    writes = [write for write in alone.boot.writes if write.step.line.file in asked]
    told = [f for f in own if f.code not in _FROM_OUTSIDE and f.code != "assumption"]
    told += _from_outside(together, target, placed, [write.step.path for write in writes])
    files = list(_file_changes(placed, target.root))
    if target.image:
        changeset.refuse(e for e in refused_lines.irreversible(alone) if e.line.file in asked)
        return Change(files, findings=told)
    steps = [
        step
        for step, _, absence in writes
        if absence in (None, "module", "unknown")
        and not _yields(step, _place(asked[step.line.file]), together)
    ]
    return changeset.live_change(steps, alone.host)._replace(files=files, findings=told)


def what_overrides(settings: Iterable[str], target: Target) -> list[Finding]:
    """What would keep each KEY=VALUE from holding after a reboot, and what to change there."""
    file = arguments.file_of_settings(settings)
    placed = [merging.merged(merging.present(target.root), [file])]
    paths = [line.path for line in syntax.as_systemd(file.path, file.content).lines]
    return [
        finding
        for finding in _from_outside(_on_host(placed, target), target, placed, paths)
        if finding.code in _OVERRIDING
        and finding.file == OWN_FILE
        # Whether kube-proxy runs is not known, so that is only a note.
        and (finding.severity != "note" or finding.code == "owned-by-kubelet")
    ]


def judged(prediction: Prediction, target: Target) -> list[Finding]:
    """A waived warning becomes a note. An error stays, as its line could not be applied."""
    sifted = waiver_matching.judge(prediction, target)
    waived = [w.finding if w.finding.severity == "error" else w.as_note() for w in sifted.waived]
    return [f for f in (*sifted.findings, *waived) if f.code != "stale-waiver"]


def needs_force(finding: Finding) -> bool:
    return finding.severity == "warning" and finding.code not in _TOLERATED


def falling_back(files: Iterable[File], prediction: Prediction) -> list[File]:
    """The same files, with large buffers that only a patched kernel gets."""
    buffers = [
        (line, buffer)
        for buffer in fallback.needed_for(prediction.boot.values)
        if (line := prediction.winner(buffer.path))
    ]
    return [
        file._replace(content=fallback.written_into(file.content, its_own))
        if (its_own := [each for each in buffers if each[0].file == file.path])
        else file
        for file in files
    ]


def _place(file: File) -> str:
    return OWN_FILE if file.piped_as else f"{LOCAL_FOLDER}/{changeset.installed_name(file)}"


def _placed(given: Sequence[File], earlier: Sequence[File], root: Root) -> list[File]:
    """As they will be on disk. A comment's secret is not copied to where all can read it."""
    copies = [
        file
        if not file.piped_as and root.text(_place(file)) == decode(file.content)
        else file._replace(content=encode(hiding.hide_in_file(decode(file.content))))
        for file in given
    ]
    own = [merging.merged(old, [file for file in copies if file.piped_as]) for old in earlier]
    named = [File(_place(file), file.content) for file in copies if not file.piped_as]
    return [*named, *(file for file in own if file.content)]


def _on_host(placed: Sequence[File], target: Target) -> Prediction:
    return predict(sources.discover(target.root, placed), target, whole_host=True)


def _from_outside(
    together: Prediction, target: Target, placed: Sequence[File], paths: Iterable[str]
) -> list[Finding]:
    ours = {file.path for file in placed}
    about = {None, *(printable(names.dotted(path)) for path in paths)}
    return [
        finding
        for finding in judged(together, target)
        if finding.code in _FROM_OUTSIDE
        and (finding.file in ours or any(path in finding.message for path in ours))
        and (finding.key in about or finding.severity == "error" or "*" in (finding.key or ""))
    ]


def _is_limited(together: Prediction) -> bool:
    """Whether the collapse limit is in force at boot, and now."""
    if not together.limits_collapses():
        return False
    now = together.host.live
    return now is None or now.get(LIMIT) == together.settled.values[LIMIT]


def _refuse_namesakes(given: Sequence[File], earlier: Sequence[File]) -> None:
    places = [*(_place(file) for file in given if not file.piped_as), *(f.path for f in earlier)]
    for place, count in Counter(places).items():
        if count > 1:
            raise CheckFailedError(
                printable(f"nothing was changed. Two of these would be {place}: rename one")
            )


def _refuse_warnings(findings: Sequence[Finding], given: Sequence[File], target: Target) -> None:
    if warnings := list(filter(needs_force, findings)):
        remedy = (
            "These buffers need the collapse limit. Use "
            f"{target.command('apply', 'conservative')} instead, or accept the "
            "stalls with --force"
            if any(finding.code == "huge-without-limit" for finding in warnings)
            else "Correct the warnings above, or accept them with --force"
        )
        why_unwaived = [f for f in findings if f.code in waiver_matching.ABOUT_WAIVERS]
        raise RefusedError(f"nothing was changed. {remedy}", [*warnings, *why_unwaived])
    for file in given:
        if not file.content:
            mask = "" if file.piped_as else ". If it is meant to mask another file, add --force"
            raise CheckFailedError(
                f"nothing was changed. {printable(file.path)} is empty, as after a failed "
                f"command{mask}"
            )


def _file_changes(placed: Sequence[File], root: Root) -> Iterator[FileChange]:
    # Backwards, so that the collapse limit is on disk before the buffers that need it.
    wanted = [FileChange(f.name, None, f.content) for f in reversed(sources.in_boot_order(placed))]
    if any(fallback.is_in(file.content) for file in placed):
        wanted += [
            FileChange(place, None, fallback.shipped(place).encode())
            for place in (fallback.SCRIPT, fallback.UNIT)
        ]
        wanted.append(FileChange(fallback.ENABLED, None, b"", fallback.UNIT))
    for change in wanted:
        path = changeset.path_of(change.name)
        try:
            before = disk.read(changeset.on_disk(root, change.name))
        except OSError as error:
            raise NostallError(
                f"cannot replace {printable(path)}, as {error.strerror}. Move it away first"
            ) from None
        if not before or (
            before.link != change.link if change.link else root.text(path) != decode(change.content)
        ):
            yield change._replace(before=before)


def _yields(step: Step, place: str, together: Prediction) -> bool:
    """Among our own files the same one wins now as at boot, whichever was applied last."""
    winner = together.winner(step.path)
    return bool(
        winner and winner.file != place and all(map(profiles.is_ours, (winner.file, place)))
    )

# SPDX-License-Identifier: GPL-2.0-only
"""Which files `fix` may touch, and the change that it makes to them."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import paths
from nostall.errors import CheckFailedError, NostallError
from nostall.sysctl.audit.findings import Finding
from nostall.sysctl.change import changeset
from nostall.sysctl.change.changeset import Change, FileChange
from nostall.sysctl.change.fixing import recognising, surveys
from nostall.sysctl.change.fixing.choosing import Chooser, Outcome
from nostall.sysctl.change.fixing.offers import Consent
from nostall.sysctl.change.fixing.surveys import LINK, LINK_TARGET, Draft
from nostall.sysctl.files import disk, sources
from nostall.sysctl.files.root import NULL_DEVICE, Root
from nostall.sysctl.host.facts import Target
from nostall.text import printable

# An upgrade, or the next boot, would undo a repair there.
_NOT_OURS = ("/usr/", "/lib/", "/nix/", "/run/sysctl.d/")


class Plan(NamedTuple):
    change: Change
    of_host: Outcome | None  # the files that the host loads
    of_others: Outcome | None
    left: Sequence[Finding]
    packaged: Sequence[str] = ()  # named or faulty, and left alone
    foreign: Mapping[str, str] = {}  # what each is, that the host loads and is no sysctl file

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for outcome in (self.of_host, self.of_others) if outcome]


def prepare(
    given: Sequence[str], target: Target, consent: Consent, *, guess: bool, now: bool = False
) -> Plan:
    """Without `given`, all that the host loads."""
    root = target.root
    named = {path: _read(root, path) for text in given for path in _files_of(text, target)}
    found = [file for file in sources.discover(root).loaded if not file.error]
    loaded = {root.resolve(file.path): file for file in found}
    chosen = named or {path: file.content for path, file in loaded.items() if path != NULL_DEVICE}
    packaged = {
        path
        for path in chosen
        if path.startswith(_NOT_OURS) or (path in loaded and loaded[path].vendor)
    }
    own = {path: content for path, content in chosen.items() if path not in packaged}
    foreign = {
        path: kind
        for path, content in own.items()
        if (kind := recognising.other_kind(path, content, loaded=path in loaded))
    }
    for path in foreign:
        if path in named:
            raise _not_a_sysctl_file(path, foreign[path])
        del own[path]

    of_host = of_others = None
    left: list[Finding] = []
    if not given or chosen.keys() & loaded:
        chooser = Chooser(
            functools.partial(surveys.of_host, target=target), guess, consent, not root.has(LINK)
        )
        of_host = chooser.choose(Draft({path: own[path] for path in own if path in loaded}))
        real = of_host.after.real
        left += (f for f in _faults(of_host) if not given or real.get(f.file) in named)
        if not given:
            packaged &= {real.get(finding.file) for finding in left}
    if others := {path: content for path, content in own.items() if path not in loaded}:
        of_others = _alone(others, target, guess, consent)
        left += _faults(of_others)

    files = [file for each in (of_host, of_others) if each for file in _file_changes(each, root)]
    live = _live_change(of_host) if now and of_host else Change()
    return Plan(live._replace(files=files), of_host, of_others, left, sorted(packaged), foreign)


def for_stream(
    name: str, content: bytes, target: Target, consent: Consent, *, guess: bool
) -> tuple[Plan, bytes]:
    """For what cannot be rewritten: also the text to print."""
    if kind := recognising.other_kind(".conf", content, loaded=False):
        raise _not_a_sysctl_file(name, kind)
    outcome = _alone({name: content}, target, guess, consent)
    mended = outcome.after.draft.contents[name]
    files = [FileChange(name, disk.Entry(content), mended)] if mended != content else []
    return Plan(Change(files), None, outcome, _faults(outcome)), mended


def _not_a_sysctl_file(name: str, kind: str) -> CheckFailedError:
    return CheckFailedError(
        f"nothing was changed. {printable(name)} looks like {kind}, not like a sysctl file, and "
        "repairs would ruin it. Copy its settings to a file whose name ends in .conf"
    )


def _alone(contents: dict[str, bytes], target: Target, guess: bool, consent: Consent) -> Outcome:
    survey = functools.partial(surveys.of_files, target=target.for_files())
    return Chooser(survey, guess, consent).choose(Draft(contents))


def _faults(outcome: Outcome) -> list[Finding]:
    return [finding for finding in outcome.after.findings if finding.severity != "note"]


def _files_of(text: str, target: Target) -> list[str]:
    """As the host sees them, with their links followed. Nothing leads out of an image."""
    if not text:
        raise NostallError("the path '' is empty: name a file or a folder")
    root, path = target.root, paths.given(text).absolute()
    if target.image:
        folder = Path(os.path.realpath(path.parent))
        for spelling in (path, folder / path.name):
            if spelling.is_relative_to(root.folder):
                path = Path("/", spelling.relative_to(root.folder))
                break
        else:
            path = Path("/", text)
    with paths.explained("read", Path(text)):
        real = root.resolve(str(path))
        if not root.outside(real).is_dir():
            root.outside(real).stat()
            found = [str(path)]
        else:
            names = (name for name in root.list(real) if not name.startswith("."))
            found = [f"{real}/{name}" for name in names if name.endswith(".conf")]
        if not found:
            raise paths.PathError("read", Path(text), "it is a folder with no *.conf file")
        for file in () if target.image else found:
            paths.refuse_planted(Path(file))
        return [root.resolve(file) for file in found]


def _read(root: Root, path: str) -> bytes:
    with paths.explained("read", Path(path)):
        return root.read(path)


def _file_changes(outcome: Outcome, root: Root) -> Iterator[FileChange]:
    for path, content in outcome.after.draft.contents.items():
        if content != (read := outcome.before.draft.contents[path]):
            before = disk.read(changeset.on_disk(root, path))
            if not before or before.content != read:
                raise NostallError(f"{printable(path)} changed while it was read: run this again")
            yield FileChange(path, before, content)
    # Last, so that no boot reads the file before it is mended.
    if outcome.after.draft.linked:
        yield FileChange(LINK, None, b"", LINK_TARGET)


def _live_change(outcome: Outcome) -> Change:
    old, new = outcome.before.prediction.settled, outcome.after.prediction.settled
    changed = {path for path, value in new.values.items() if old.values.get(path) != value}
    steps = [w.step for w in new.writes if w.step.path in changed and not w.outcome.error]
    return changeset.live_change(steps, outcome.after.prediction.host)

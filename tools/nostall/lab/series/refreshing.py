# SPDX-License-Identifier: GPL-2.0-only
"""From the commits of a tree that `kernel edit` made, back to the one source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from pathlib import Path

from nostall.errors import CheckFailedError, NostallError
from nostall.files import data_dir
from nostall.kernel import fitting, linux, manifest, writing
from nostall.kernel.patchset import Patch, parse_hooks, typed_text
from nostall.lab.series import editing
from nostall.lab.series.git import git, read_blob
from nostall.lab.series.rehooking import rehook
from nostall.text import encode


@dataclass(frozen=True)
class Commit:
    name: str
    date: str
    subject: str
    body: str
    added: list[str]
    edited: list[str]


@dataclass
class Refresh:
    # The files of the source that differ. None for one that must go.
    contents: dict[Path, bytes | None] = field(default_factory=dict)
    to_port: list[str] = field(default_factory=list)


def plan(tree: Path, series: str) -> Refresh:
    commits = [_read_commit(tree, name) for name in editing.commits(tree, series)]
    known = manifest.load()
    features = known.series_named(series).features
    pairs = _pair(commits, manifest.patches_of_series(series))
    refresh = Refresh()
    for feature in features:
        root = data_dir() / "patches" / known.features[feature].source
        own = [(commit, patch) for commit, patch in pairs if patch.feature == feature]
        if not own:
            raise NostallError(
                f"{tree} has no commit for {feature}: check out the branch with them"
            )
        wanted = {
            root / folder / name: encode(text)
            for folder, (commit, patch) in zip(_folders([p for _, p in own]), own, strict=True)
            for name, text in _source_of(tree, commit, patch, root, refresh.to_port)
        }
        present = {path: path.read_bytes() for path in root.glob("*/**/*") if path.is_file()}
        refresh.contents |= writing.differences(present, wanted)
    return refresh


def _read_commit(tree: Path, name: str) -> Commit:
    date, subject, body = git(tree, "log", "-1", "--format=%aD%n%s%n%b", name).split("\n", 2)
    words = git(tree, "diff-tree", "-r", "-z", "--name-status", f"{name}^", name).split("\0")[:-1]
    kinds = dict(zip(words[1::2], words[::2], strict=True))
    if others := [path for path, kind in kinds.items() if kind not in "AM"]:
        raise NostallError(
            f'"{subject}" removes or moves {", ".join(others)}: a patch can only add and edit files'
        )
    added, edited = ([path for path in kinds if kinds[path] == kind] for kind in "AM")
    return Commit(name, date, subject, body.strip("\n"), added, edited)


def _same_time(commit: Commit, patch: Patch) -> bool:
    return parsedate_to_datetime(commit.date) == parsedate_to_datetime(patch.date)


def _pair(commits: Sequence[Commit], patches: Sequence[Patch]) -> list[tuple[Commit, Patch]]:
    """A commit is known by its subject or, reworded, by its date. Any other is a new patch."""
    subjects = {commit.subject for commit in commits}
    unclaimed, pairs = list(patches), []
    for commit in commits:
        same = [patch for patch in unclaimed if patch.subject == commit.subject] or [
            patch
            for patch in unclaimed
            if patch.subject not in subjects and _same_time(commit, patch)
        ]
        if same:
            unclaimed.remove(same[0])
        pairs.append((commit, same[0] if same else _new_patch(commit, patches)))
    return pairs


def _new_patch(commit: Commit, patches: Sequence[Patch]) -> Patch:
    prefix, _, title = commit.subject.partition(": ")
    features = {patch.subject.partition(": ")[0]: patch.feature for patch in patches}
    if prefix not in features:
        raise NostallError(
            f'"{commit.subject}" names no feature: begin it with {": or ".join(features)}:'
        )
    slug = "-".join(re.findall(r"\w+", title.lower(), re.ASCII)[:8]) or "patch"
    return Patch(features[prefix], f"new-{slug}", commit.date, commit.subject, "", {}, ())


def _folders(patches: Sequence[Patch]) -> list[str]:
    """Their numbers stay while they give the right order."""
    names = [patch.folder for patch in patches]
    if names == sorted(names) and all(name[0].isdigit() for name in names):
        return names
    return [f"{number:02}-{patch.slug}" for number, patch in enumerate(patches, 1)]


def _source_of(
    tree: Path, commit: Commit, patch: Patch, root: Path, to_port: list[str]
) -> Iterator[tuple[str, str]]:
    """The files of a patch's folder."""
    folder = root / patch.folder
    same = _same_time(commit, patch) and commit.subject == patch.subject
    written = typed_text(folder / "message") if same and commit.body == patch.body else ""
    yield "message", written or _message(commit)

    absent = linux.absent_folders(tree)
    files = {path: text for path, text in patch.files.items() if path.startswith(absent)}
    files |= {path: read_blob(tree, commit.name, path) for path in commit.added}
    yield from ((f"files/{path}", text) for path, text in files.items())

    paths = {*commit.edited, *(hook.path for hook in patch.without(absent).hooks)}
    if strays := paths & set(commit.added):
        raise NostallError(f"{patch.name} adds and hooks {', '.join(strays)}: drop those hooks")
    changes = {
        path: (read_blob(tree, f"{commit.name}^", path), read_blob(tree, commit.name, path))
        for path in paths
    }
    hooks, unported = rehook(typed_text(folder / "hooks"), changes)
    rewritten = replace(patch, files={}, hooks=parse_hooks(hooks, patch.name)).without(absent)
    before, after = ({path: texts[side] for path, texts in changes.items()} for side in (0, 1))
    if fitting.apply([rewritten], before) != after:
        raise CheckFailedError(
            f'no hooks were found that give "{commit.subject}": edit {patch.name}/hooks by hand'
        )
    to_port += (f"{patch.name}: {name}" for name in unported)
    if hooks:
        yield "hooks", hooks


def _message(commit: Commit) -> str:
    return f"Date: {commit.date}\nSubject: {commit.subject}\n\n{commit.body}".rstrip("\n") + "\n"

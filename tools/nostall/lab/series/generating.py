# SPDX-License-Identifier: GPL-2.0-only
"""Making each series' folder of git patches from the one source, and checking that it is."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from nostall.errors import CheckFailedError, NostallError
from nostall.files import write_if_changed
from nostall.kernel import fitting, folders, linux, manifest, writing
from nostall.kernel.patchset import Patch, touched
from nostall.lab import source
from nostall.lab.series import excerpts
from nostall.lab.series.git import format_patches, git
from nostall.lab.tree import write_files
from nostall.text import encode

# Names the release that gave the context, and ties the folder to the source without that release.
STAMP = "generated"


def render(patches: Sequence[Patch], tree: Path) -> dict[str, bytes]:
    """A git patch for each, with the context that `tree` has."""
    patches = [patch.without(linux.absent_folders(tree)) for patch in patches]
    names = touched(patches)
    files = linux.read(tree, names)
    fitting.apply(patches, files)
    # A selftest's patch is empty on a tree with no tools/.
    patches = [patch for patch in patches if touched([patch])]
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        git(work, "init")

        def commit(message: str, *options: str) -> None:
            write_files(work, names, files)
            git(work, "add", "--force", "--all")
            git(work, "commit", "--allow-empty", "--file=-", *options, stdin=message)

        commit("Linux")
        git(work, "tag", "base")
        for patch in patches:
            files = fitting.apply([patch], files)
            commit(f"{patch.subject}\n\n{patch.body}\n", f"--date={patch.date}")
        rendered = format_patches(work, "base")
    made = [(patches[int(name[:4]) - 1], content) for name, content in rendered.items()]
    return {
        f"{number:04}-{patch.feature}-{patch.slug.removeprefix(f'{patch.feature}-')}.patch": content
        for number, (patch, content) in enumerate(made, 1)
    }


def _files_in(folder: Path) -> dict[str, bytes]:
    ours = (path for path in folder.iterdir() if path.suffix == ".patch" or path.name == "series")
    return {path.name: path.read_bytes() for path in ours}


def write_folder(folder: Path, patches: Mapping[str, bytes]) -> list[Path]:
    """With their `series` file. Returns the files that changed."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = {**patches, "series": "".join(f"{name}\n" for name in patches).encode()}
    changed = writing.differences(_files_in(folder), wanted)
    writing.write_all({folder / name: content for name, content in changed.items()})
    return [folder / name for name in changed]


def generate(trees: Sequence[Path] = ()) -> list[Path]:
    """Rewrite every folder, and return the files that changed.

    Each takes its context from the one of `trees` that is of its series, or else from Debian's
    tarball. A series that the patches do not fit does not stop the others.
    """
    given = {linux.dotted(linux.release_in(tree)[:2]): tree for tree in trees}
    if strays := [str(given[series]) for series in given if series not in folders.shipped()]:
        raise NostallError(
            f"no folder is for {', '.join(strays)}: give Linux {' or '.join(folders.shipped())}"
        )
    changed, misfits = [], []
    for series in folders.shipped():
        tree = excerpts.of(given.get(series) or source.debian_tarball(series))
        release, folder = linux.dotted(linux.release_of(tree)), folders.series_dir(series)
        try:
            patches = render(manifest.patches_of_series(series), tree)
        except fitting.DoesNotFitError as error:
            misfits.append(f"{error}\n{folder} is unchanged: add a variant for Linux {release}.")
            continue
        changed += write_folder(folder, patches)
        write_if_changed(folder / STAMP, _stamp(series, release))
    if misfits:
        raise CheckFailedError("\n".join(misfits))
    return changed


def _digest(files: Mapping[str, bytes]) -> str:
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()


def _stamp(series: str, release: str) -> bytes:
    patches = {patch.name: encode(ascii(patch)) for patch in manifest.patches_of_series(series)}
    made = _files_in(folders.series_dir(series))
    return (
        "# `nostall kernel generate` made this folder from ../source. Edit that, not these files.\n"
        f"release {release}\nsource {_digest(patches)}\npatches {_digest(made)}\n"
    ).encode()


def context_release(series: str) -> str:
    """The release that a folder was generated on. Empty if it never was."""
    stamp = folders.series_dir(series) / STAMP
    text = stamp.read_text() if stamp.exists() else ""
    return text.partition("\nrelease ")[2].partition("\n")[0]


def stale_series() -> list[str]:
    return [
        series
        for series in folders.shipped()
        if not (release := context_release(series))
        or (folders.series_dir(series) / STAMP).read_bytes() != _stamp(series, release)
    ]


def check() -> None:
    if stale := stale_series():
        raise CheckFailedError(
            f"the patch files for {', '.join(stale)} differ from patches/source: "
            "make the change there, and run `nostall kernel generate`"
        )

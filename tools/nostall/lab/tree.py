# SPDX-License-Identifier: GPL-2.0-only
"""Keeping a cached kernel tree equal to its source plus the current patches."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nostall import resources
from nostall.files import write_atomically
from nostall.kernel import fitting, linux, manifest, state, writing
from nostall.kernel.patchset import Patch, read_patches, touched

ABSENT = ".absent"


def lab_only(series: str | None = None) -> list[Patch]:
    """What the lab's kernel gets on top of a series' features. Users never apply these."""
    known = manifest.load()
    features = known.series_named(series).features if series else known.features
    folders = (resources.packaged("nostall.lab", "patches") / feature for feature in features)
    return [patch for folder in folders if folder.is_dir() for patch in read_patches("lab", folder)]


def sync_source(
    tree: Path, originals: Path, patches: Sequence[Patch], replacing: Iterable[str] = ()
) -> None:
    """Bring `tree` to source + `patches`, rewriting only the files that differ.

    The source may have some release of their features, or of `replacing`. That comes out first.
    """
    features = sorted({*replacing, *(p.feature for p in patches)} & {*manifest.load().features})
    names = _keep_originals(tree, originals, touched(patches).union(*map(state.paths, features)))
    files, absent = linux.read(originals, names), linux.absent_folders(tree)
    for feature in features:
        files = state.examine(feature, files, absent).unpatched()
    write_files(tree, names, fitting.apply([patch.without(absent) for patch in patches], files))


def _keep_originals(tree: Path, originals: Path, names: Iterable[str]) -> list[str]:
    """Returns the name of each file that a patch has ever touched.

    `originals` keeps each as it was before that, or a marker if there was none. It is written
    first, so an interruption at any point is repaired by the next call.
    """
    for name in names:
        saved, marker = originals / name, originals / (name + ABSENT)
        if not saved.exists() and not marker.exists():
            if (tree / name).exists():
                write_atomically(saved, (tree / name).read_bytes())
            else:
                write_atomically(marker, b"")
    kept = (path for path in originals.rglob("*") if path.is_file())
    return [str(path.relative_to(originals)).removesuffix(ABSENT) for path in kept]


def write_files(tree: Path, names: Iterable[str], wanted: Mapping[str, str]) -> None:
    """Remove those of `names` that are not wanted. An unchanged file keeps its time, for make."""
    changed = writing.differences(linux.read(tree, names), wanted)
    writing.write_all(writing.contents_of(tree, changed))

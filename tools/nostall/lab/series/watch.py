# SPDX-License-Identifier: GPL-2.0-only
"""Trying the patches on the kernels that Debian offers today, or on any others."""

import contextlib
import functools
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from nostall.errors import CheckFailedError, NostallError
from nostall.files import cache_dir
from nostall.kernel import fitting, folders, linux, manifest, state
from nostall.lab.apt import Apt
from nostall.lab.series import compiling, excerpts
from nostall.progress import say
from nostall.text import printable

SUITES = (
    "bullseye-security",
    *("bookworm", "bookworm-security", "bookworm-backports"),
    *("trixie", "trixie-security", "trixie-backports"),
    *("forky", "sid", "experimental"),
)
NOT_OFFERED = "not offered"
NOT_TRIED = "not downloaded"


class DownloadError(NostallError):
    pass


@dataclass(frozen=True)
class Candidate:
    name: str
    origin: str
    # Its key among the cached excerpts. None for a user's tree or tarball.
    key: str | None
    fetch: Callable[[], AbstractContextManager[Path]]


@dataclass(frozen=True)
class Verdict:
    word: str
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class Row:
    release: str
    name: str
    origin: str
    verdicts: Mapping[str, Verdict]


def named(source: Path) -> Candidate:
    return Candidate(source.name, str(source.parent), None, lambda: contextlib.nullcontext(source))


def offered(scratch: Path) -> list[Candidate]:
    """The newest source of each series in each suite."""
    suites: dict[tuple[str, str], list[Apt]] = {}
    for suite in SUITES:
        apt = Apt(scratch / suite, scratch / "log", suite)
        apt.update()
        if not (packages := apt.candidates(r"^linux-source-[0-9]+\.[0-9]+$")):
            say(f"{suite} offers no kernel source, or cannot be reached.")
        for package in packages.items():
            suites.setdefault(package, []).append(apt)
    if not suites:
        raise NostallError("no suite offers a kernel source: is this Debian, and online?")
    return [
        Candidate(
            version,
            ", ".join(str(apt.suite) for apt in apts),
            f"debian-{version}",
            functools.partial(_downloaded, apts[0], package),
        )
        for (package, version), apts in suites.items()
    ]


@contextlib.contextmanager
def _downloaded(apt: Apt, package: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=apt.work) as files:
        try:
            apt.extract(package, Path(files))
        except NostallError as error:
            raise DownloadError(str(error).splitlines()[-1]) from None
        yield Path(files, "usr/src", f"{package}.tar.xz")


def try_on(candidate: Candidate, *, compile_too: bool) -> Row:
    """A source that its mirror lists and does not serve stops no other."""
    say(f"Trying {candidate.name}")
    try:
        return _tried(candidate, compile_too)
    except DownloadError as error:
        say(str(error))
        verdicts = dict.fromkeys(manifest.load().features, Verdict(NOT_TRIED))
        return Row(
            re.split(r"[^\d.]", candidate.name)[0], candidate.name, candidate.origin, verdicts
        )


def _tried(candidate: Candidate, compile_too: bool) -> Row:
    with contextlib.ExitStack() as stack:
        whole = functools.cache(lambda: stack.enter_context(candidate.fetch()))
        if candidate.key:
            tree = excerpts.cached(candidate.key, lambda: contextlib.nullcontext(whole()))
        else:
            tree = excerpts.of(whole())
        version, known = linux.release_of(tree), manifest.load()
        expected = known.series[folders.nearest(*version[:2])].features
        verdicts = {
            name: _fit(name, tree) if name in expected else Verdict(NOT_OFFERED)
            for name in known.features
        }
        fit = [name for name in expected if not verdicts[name].problems]
        if compile_too and fit:
            scratch = stack.enter_context(scratch_folder())
            for name, news in compiling.new_complaints(whole(), fit, scratch).items():
                failed = any("error:" in line for line in news)
                word = "does not compile" if failed else "new warnings" if news else "compiled"
                verdicts[name] = Verdict(word, news)
    return Row(linux.dotted(version), candidate.name, candidate.origin, verdicts)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """In the cache, as /tmp may be too small for a kernel."""
    (builds := cache_dir() / "builds").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=builds, prefix="watch-") as scratch:
        yield Path(scratch)


def _fit(feature: str, tree: Path) -> Verdict:
    absent = linux.absent_folders(tree)
    patches = [patch.without(absent) for patch in manifest.patches_of(feature)]
    try:
        files = state.examine(feature, linux.read(tree, state.paths(feature)), absent).unpatched()
        patched = fitting.apply(patches, files)
    except CheckFailedError as error:
        return Verdict("does not fit", str(error).splitlines())
    back = fitting.origins(patches, patched) or {}
    if stuck := [path for path in files if back.get(path) != {files[path]}]:
        problem = f"--reverse cannot tell the variants apart in {', '.join(sorted(stuck))}"
        return Verdict("does not come out", [problem])
    return Verdict("applied")


def table(rows: Sequence[Row]) -> str:
    features = manifest.load().features
    cells = [["Linux", "Source", "From", *(feature.title for feature in features.values())]]
    for row in sorted(rows, key=lambda row: [int(part) for part in row.release.split(".")]):
        words = (row.verdicts[name].word for name in features)
        cells.append([row.release, printable(row.name), printable(row.origin), *words])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def problems(rows: Sequence[Row]) -> list[str]:
    return [
        f"{row.name}: {problem}"
        for row in rows
        for verdict in row.verdicts.values()
        for problem in verdict.problems
    ]


def untried(rows: Sequence[Row]) -> list[str]:
    return [row.name for row in rows if Verdict(NOT_TRIED) in row.verdicts.values()]

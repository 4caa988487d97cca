# SPDX-License-Identifier: GPL-2.0-only
"""`nostall kernel watch`, with a made-up archive and made-up patches."""

import shutil

import pytest
from click.testing import CliRunner

from nostall.cli.kernel import kernel
from nostall.errors import CheckFailedError, NostallError
from nostall.lab.apt import Apt
from nostall.lab.series import compiling, watch
from nostall.process import run

# As much of Kbuild as the watch uses.
MAKEFILE = """VERSION = 6
PATCHLEVEL = 12
SUBLEVEL = 1
allnoconfig: ; cp $(KCONFIG_ALLCONFIG) $(O)/.config
prepare: ; true
%.o: ; gcc $(if $(W),-Wall) -c $*.c -o $(O)/$@
"""


def watched(*words):
    result = CliRunner().invoke(kernel, ["watch", *map(str, words)])
    rows = [" ".join(line.split()) for line in result.stdout.splitlines() if line[:1].isdigit()]
    return rows, result.exception


@pytest.fixture
def archive(own_source, kernel_source, tmp_path, monkeypatch):
    """What each suite offers, and what was downloaded."""
    offers, downloads = {}, []

    def extract(apt, package, destination):
        version = offers[apt.suite][package]
        if "gone" in version:
            raise NostallError("E: Failed to fetch")
        downloads.append(version)
        makefile = "VERSION = {}\nPATCHLEVEL = {}\nSUBLEVEL = {}\n"
        (kernel_source / "Makefile").write_text(makefile.format(*version[:-2].split(".")))
        (kernel_source / "a.c").write_text("rot\n" if version[0] == "7" else "one\ntwo\nthree\n")
        (kernel_source / "unneeded.c").write_text("text\n")
        (destination / "usr/src").mkdir(parents=True)
        tarball = destination / f"usr/src/{package}.tar.xz"
        run("tar", "caf", tarball, "-C", tmp_path, kernel_source.name)

    monkeypatch.setattr(Apt, "update", lambda apt: apt.work.mkdir())
    monkeypatch.setattr(Apt, "candidates", lambda apt, pattern: offers.get(apt.suite, {}))
    monkeypatch.setattr(Apt, "extract", extract)
    return offers, downloads


def test_each_source_is_tried_and_downloaded_once(archive, cache, own_source):
    offers, downloads = archive
    offers["bullseye-security"] = {"linux-source-5.10": "5.10.9-1"}
    offers["trixie"] = offers["forky"] = {"linux-source-6.12": "6.12.7-1"}
    table = [
        "5.10.9 5.10.9-1 bullseye-security applied not offered",
        "6.12.7 6.12.7-1 trixie, forky applied applied",
    ]
    assert watched() == watched() == (table, None)
    assert downloads == ["5.10.9-1", "6.12.7-1"]
    assert not [*cache.rglob("unneeded.c"), *cache.rglob("*.xz")]

    own_source("tcp/02-more", files={"another.c": "new\n"})
    assert watched() == (table, None)
    assert len(downloads) == 2
    own_source("tcp/02-more", "--- unneeded.c\n@@ h\n text\n+slice\n")
    assert watched() == (table, None)
    assert len(downloads) == 4


def test_rot_shows_in_the_table_and_fails(archive):
    archive[0]["sid"] = {"linux-source-7.4": "7.4.1-1"}
    rows, error = watched()
    assert rows == ["7.4.1 7.4.1-1 sid does not fit applied"]
    assert isinstance(error, CheckFailedError)
    assert '7.4.1-1: tcp/01-slice: a.c: the hook "middle" finds no place' in str(error)


def test_a_source_that_is_not_served_stops_no_other_and_is_no_pass(archive):
    archive[0]["trixie"] = {"linux-source-6.1": "6.1.2-gone", "linux-source-6.12": "6.12.7-1"}
    rows, error = watched()
    assert rows == [
        "6.1.2 6.1.2-gone trixie not downloaded not downloaded",
        "6.12.7 6.12.7-1 trixie applied applied",
    ]
    assert (error.exit_status, "6.1.2-gone" in str(error)) == (2, True)


def test_an_archive_that_cannot_be_reached_is_no_pass(archive):
    _, error = watched()
    assert type(error) is NostallError


def test_variants_that_reversing_cannot_tell_apart_fail(own_source, kernel_source):
    own_source("tcp/01-slice", "--- a.c\n@@ h\n-two\n+slice\n@@ h\n-2\n+slice\n")
    (row,), error = watched(kernel_source)
    assert row.endswith("does not come out applied")
    assert "cannot tell the variants apart in a.c" in str(error)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("line", "word", "said"),
    [
        ("int slice;", "compiled", None),
        ("static int slice;", "new warnings", "a.c: warning: 'slice' defined but not used"),
        ("int slice = ;", "does not compile", "a.c: error: expected expression"),
    ],
)
def test_compiling_reports_only_what_the_patches_add(
    own_source, kernel_source, tmp_path, line, word, said, packed
):
    (kernel_source / "Makefile").write_text(MAKEFILE)
    for name in ("a.c", "b.c"):
        (kernel_source / name).write_text("static int old;\n")
    own_source("tcp/01-slice", f"--- a.c\n@@ h\n+{line}\n static int old;\n")
    own_source("dm-crypt/01-inline", "--- b.c\n@@ h\n+int inlined;\n static int old;\n")
    given = kernel_source
    if packed:
        given = shutil.make_archive(tmp_path / "k", "gztar", tmp_path, kernel_source.name)
    (row,), error = watched("--compile", given)
    assert row.endswith(f" {word} compiled")
    assert said in str(error) if said else error is None
    assert "'old'" not in str(error)
    assert (kernel_source / "a.c").read_text() == "static int old;\n"


def test_an_included_source_is_compiled_through_the_file_that_includes_it():
    files = {"md/crypt.c": '#include "inline.c"\n', "md/inline.c": '#include "bio.c"\n'}
    names = ["md/bio.c", "net/new.c", "tools/test.c", "include/trace/events/tcp.h"]
    assert compiling.objects_of(names, files) == ["md/crypt.o", compiling.TRACEPOINTS, "net/new.o"]


def test_every_series_suite_is_watched():
    suites = {series.suite for series in watch.manifest.load().series.values()}
    assert suites - {None} <= set(watch.SUITES)

# SPDX-License-Identifier: GPL-2.0-only
"""The folders of patch files, and the README's table, are what the one source gives."""

import os
import shutil

import pytest
from click.testing import CliRunner

from nostall.cli.kernel import kernel
from nostall.errors import CheckFailedError, NostallError
from nostall.files import data_dir
from nostall.kernel import folders, manifest
from nostall.kernel.patchset import is_script
from nostall.lab import source
from nostall.lab.series import generating, readme
from nostall.process import run


def test_every_folder_is_up_to_date():
    generating.check()
    assert {path.parent.name for path in data_dir().glob("patches/*/series")} == {
        *folders.shipped()
    }


def test_the_readme_has_the_manifests_table():
    assert readme.table() in (data_dir() / "README.md").read_text(), "run `make patches`"


def test_the_command_line_knows_the_manifests_names():
    assert tuple(manifest.load().features) == (*folders.SUBSYSTEMS, *folders.ON_REQUEST)
    assert folders.DEFAULT_SERIES in folders.shipped()


def test_the_executable_files_are_the_scripts():
    files = [file for file in data_dir().glob("patches/source/*/*/files/**/*") if file.is_file()]
    scripts = [file for file in files if is_script(file.read_text())]
    assert files
    assert [file for file in files if os.access(file, os.X_OK)] == scripts


def test_a_level_that_does_not_exist_is_refused(own_source):
    with (manifest.folder() / "series.toml").open("a") as file:
        file.write('"6.12.1" = { from = "sid", tcp = "tested" }\n')
    with pytest.raises(NostallError, match=r"tcp = 'tested' for 6\.12\.1: set"):
        manifest.load()


@pytest.fixture
def generate(own_source, kernel_source, monkeypatch):
    monkeypatch.setattr(source, "debian_tarball", lambda series: kernel_source)
    return lambda *words: CliRunner().invoke(kernel, ["generate", *words], catch_exceptions=False)


def test_a_patch_has_real_context_and_git_takes_it(generate, own_source, kernel_source):
    (kernel_source / "b.c").write_text("".join(f" {n}\n" for n in range(1, 20)))
    own_source("dm-crypt/01-inline", "--- b.c\n@@ h\n  10\n+new\n", {"run.sh": "#!/bin/sh\n"})
    generate()
    patches = folders.patches_in(folders.series_dir("6.12"))
    assert [file.name for file in patches] == ["0001-tcp-slice.patch", "0002-dm-crypt-inline.patch"]
    assert [file.name for file in folders.patches_in(folders.series_dir("5.10"))] == [
        patches[0].name
    ]
    text = patches[1].read_text()
    assert "12:00:01 +0000\nSubject: [PATCH] dm-crypt: inline\n\nWhy.\n---\n b.c    | 1 +\n" in text
    assert "@@ -8,6 +8,7 @@\n  8\n  9\n  10\n+new\n  11\n  12\n  13\n" in text
    run("git", "apply", *patches, cwd=kernel_source)
    assert os.access(kernel_source / "run.sh", os.X_OK)


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("6.1/0001-tcp-slice.patch", "+sliced", "+other", "6.1"),
        ("7.3/series", "0002", "#0002", "7.3"),
        ("source/tcp/01-slice/message", "Why", "Because", "5.10, 6.1, 6.12, 7.3"),
        ("source/dm-crypt/01-inline/hooks", "+inline", "+other", "6.1, 6.12, 7.3"),
    ],
)
def test_any_difference_fails_the_check_which_needs_no_kernel(
    generate, kernel_source, file, old, new, stale
):
    generate()
    file = manifest.folder() / file
    file.write_text(file.read_text().replace(old, new))
    away = kernel_source.rename(kernel_source.with_name("away"))
    with pytest.raises(CheckFailedError, match=f"for {stale} differ.*`nostall kernel generate`"):
        generate("--check")
    away.rename(kernel_source)
    generate()
    assert generate("--check").exit_code == 0


def test_a_series_that_does_not_fit_stops_no_other(generate, kernel_source):
    other = shutil.copytree(kernel_source, kernel_source.with_name("other"))
    (other / "a.c").write_text("moved on\n")
    with pytest.raises(CheckFailedError, match=r"6\.12 is unchanged: add a variant"):
        generate(str(other))
    assert generating.stale_series() == ["6.12"]

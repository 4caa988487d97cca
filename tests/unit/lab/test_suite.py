# SPDX-License-Identifier: GPL-2.0-only
"""`make test-all` resumes, and never counts a stale pass. A small clone stands in for ours."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nostall.lab.suite import kept, running, stages
from nostall.lab.suite.outcome import judge
from nostall.lab.suite.stages import Stage

ROOT = Path(__file__).parents[3]
FIRST = Stage("first", ("first",), "6.1", ("docs/",), has_tests=False)
SECOND = Stage("second", ("second",), has_tests=False)
TESTS = """\
import pytest
def test_good(): pass
def test_bad(): assert 1 == 2, "the reason"
@pytest.mark.parametrize("n", [1, 2])
def test_absent(n): pytest.skip("no such device")
"""


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Runs both stages, and returns whether all held and which ran. A stage runs NAME.sh."""
    monkeypatch.setenv("NOSTALL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(kept, "machine", lambda: ["gcc 12"])
    (tmp_path / "cache/sources").mkdir(parents=True)
    (tmp_path / "cache/sources/linux-source-6.1.tar.xz").write_text("6.1.1")
    (tmp_path / "clone/docs").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "clone")
    subprocess.run(["git", "init", "-q"], check=True)
    Path(".gitignore").write_text("/build\n")
    Path("Makefile").write_text(
        "first second:\n\t@echo $@ >>build/ran\n"
        "\t@test ! -e build/$@.sh || sh build/$@.sh $(REPORTS)\n"
    )
    Path("code.py").write_text("1")
    Path("build").mkdir()

    def run(source=None, **options):
        Path("build/ran").write_text("")
        held = running.run([FIRST, SECOND], source, **options)
        return held, Path("build/ran").read_text().split()

    return run


def test_what_passed_is_not_repeated_and_what_failed_is(clone, capsys):
    Path("build/first.sh").write_text("exit 3")
    assert clone() == (False, ["first", "second"])
    assert re.search(r"first +FAILED.*\n +It failed outside any test", capsys.readouterr().out)
    Path("build/first.sh").unlink()
    assert clone(dry_run=True) == (False, [])
    assert re.search(r"first +not run\nsecond +passed earlier", capsys.readouterr().out)
    assert clone() == (True, ["first"])
    assert clone() == (True, [])


def test_an_interrupted_run_shows_its_table_and_goes_on_from_there(clone, capsys, request):
    # A job in the background starts with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    Path("build/second.sh").write_text(f"kill -INT {os.getpid()}; sleep 60")
    with pytest.raises(KeyboardInterrupt):
        clone()
    assert re.search(r"first +passed.*\nsecond +not run", capsys.readouterr().out)
    Path("build/second.sh").unlink()
    assert clone() == (True, ["second"])


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ("echo 2 >code.py", ["first", "second"]),
        ("chmod +x code.py", ["first", "second"]),
        ("git add code.py && rm code.py", ["first", "second"]),
        ("touch new.py", ["first", "second"]),
        ("echo 6.1.22 >../cache/sources/linux-source-6.1.tar.xz", ["first", "second"]),
        ("rm ../cache/sources/linux-source-6.1.tar.xz", ["first", "second"]),
        ("touch docs/page.md", ["second"]),
        ("touch code.py build/output ../cache/sources/linux-source-7.3.tar.xz && git add -A", []),
    ],
)
def test_a_pass_lapses_with_what_it_depends_on(clone, change, again):
    clone()
    subprocess.run(change, shell=True, check=True)
    assert clone() == (True, again)


def test_a_pass_is_of_one_machine_and_one_kernel(clone, monkeypatch, tmp_path):
    clone()
    monkeypatch.setattr(kept, "machine", lambda: ["gcc 13"])
    assert clone()[1] == ["first", "second"]
    for content in ("mine", "mine, changed"):
        (tmp_path / "mine.tar").write_text(content)
        assert clone(tmp_path / "mine.tar")[1] == ["first", "second"]


def test_the_machine_includes_its_compiler_and_python_packages():
    assert re.search(r"/usr/bin/gcc'.*'pytest \d", repr(kept.machine()))


def test_an_edit_during_the_run_leaves_no_pass(clone, capsys):
    Path("build/second.sh").write_text("echo 2 >code.py")
    assert clone()[0] is False
    assert re.search(r"first +stale\n.*\nsecond +stale", capsys.readouterr().out)
    Path("build/second.sh").unlink()
    Path("code.py").write_text("1")
    assert clone() == (True, ["second"])


def test_the_table_has_pytests_counts_and_reasons(clone, capsys):
    Path("test_it.py").write_text(TESTS)
    pytest_it = f"{sys.executable} -B -m pytest -q -p no:cacheprovider -p no:hypothesispytest"
    Path("build/first.sh").write_text(f"{pytest_it} --junitxml=$1/it.xml >/dev/null")
    assert clone()[0] is False
    assert (
        "first FAILED 1 1 2 failed: test_bad: AssertionError: the reason 2 skipped: no such device"
    ) in re.sub(r" \d+\.\d", "", " ".join(capsys.readouterr().out.split()))


def test_no_report_or_half_of_one_is_no_pass(tmp_path):
    assert judge(0, [], 1, has_tests=True).result == "skipped"
    (tmp_path / "cut.xml").write_text("<testsuites><testsuite><testcase name='a'/>")
    assert judge(0, [tmp_path / "cut.xml"], 1, has_tests=True).result == "FAILED"


def test_our_stages_are_targets_that_report_and_leave_out_no_file(monkeypatch):
    monkeypatch.chdir(ROOT)
    every = stages.general() + stages.of_series("6.1")
    assert len({stage.name for stage in every}) == len(every)
    commands = ""
    for stage in every:
        make = "make", "--dry-run", *stage.make, "REPORTS=out"
        printed = subprocess.check_output(make, text=True, env=os.environ | {"MAKEFLAGS": ""})
        assert printed.count("--junitxml=out/") == printed.count("pytest ") >= stage.has_tests
        commands += printed
    for file in Path("tests/lab").glob("test_*.py"):
        assert f" {file} " in commands
    for file in Path("tests/kernel").glob("test_*.py"):
        assert ("mark.long" in file.read_text()) == (f"-m long {file} " in commands)


def test_no_test_names_a_file_that_its_stage_takes_as_unread():
    for folder, unread in (("kernel", stages.UNREAD_IN_GUEST), ("lab", stages.UNREAD_BY_SERIES)):
        for file in (ROOT / "tests" / folder).glob("*.py"):
            text = file.read_text()
            # The stages of the other tests in tests/lab depend on every file.
            if folder == "kernel" or "each_series" in text or not file.name.startswith("test_"):
                assert not [name for name in unread if f'"{name}' in text], file

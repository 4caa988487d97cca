# SPDX-License-Identifier: GPL-2.0-only
"""A check that could not run shows as skipped, and fails in CI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest
def test_inside(): pytest.skip("no fio")
@pytest.mark.skipif(True, reason="no root")
def test_marked(): pass
def test_another_kernels_reason(): pytest.skip("the debug kernel has no BTF")
def test_nothing_to_check(): pytest.skip("this CPU has no AES-NI")
"""


@pytest.mark.parametrize(
    ("ci", "status", "tally"),
    [("", 0, "5 skipped"), ("true", 1, "2 failed, 1 skipped, 2 errors")],
)
def test_a_skip_is_a_failure_only_in_ci(tmp_path, ci, status, tally):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('absent')")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qrs", "--continue-on-collection-errors"],
        env=os.environ | {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.splitlines()[-1].partition(" in ")[0]) == (status, tally)
    assert all(reason in done.stdout for reason in ("no fio", "no root", "absent"))

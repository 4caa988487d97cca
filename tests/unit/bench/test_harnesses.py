# SPDX-License-Identifier: GPL-2.0-only
"""A new harness is one folder and one line: the manual's example, in a copy of the package."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture
def python(tmp_path):
    package = shutil.copytree(ROOT / "bench/nostall_bench", tmp_path / "nostall_bench")
    manual = (ROOT / "docs/maintainers/architecture.md").read_text()
    (example,) = re.findall(r"(?s)```python\n(.*?)```", manual)
    (package / "naps").mkdir()
    (package / "naps/__init__.py").touch()
    # Otherwise it would need root, and take this machine's lock.
    harmless = example.replace('Time a wait."))', 'Time a wait."), changes_machine=False)')
    assert harmless != example
    (package / "naps/definition.py").write_text(harmless)
    listing = package / "harness.py"
    listing.write_text(listing.read_text().replace("FOLDERS = (", 'FOLDERS = ("naps",'))

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, *arguments],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=environment,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_it_gets_its_command_table_csv_plot_and_comparison(python, tmp_path):
    shown = python("-m", "nostall", "bench", "naps", "--nap-ms=1", "--out=a.json")
    assert re.search(r"(?s)1 ms: lateness\n.*\nsleep .*\nspin against sleep", shown)
    assert "--vm" not in python("-m", "nostall", "bench", "naps", "--help")
    exported = python("-m", "nostall", "report", "a.json", "--csv=-", "--html=a.html")
    rows = [(row["variant"], row["n"]) for row in csv.DictReader(exported.splitlines())]
    assert rows == [("sleep", "6"), ("spin", "6")]
    assert '<img alt="How late a wait ends.' in (tmp_path / "a.html").read_text()
    assert re.search(r"(?m)^spin +1.00x ", python("-m", "nostall", "compare", "a.json", "a.json"))


def test_the_command_that_a_guest_is_given_prints_its_runs(python):
    ask = (
        "import json; from nostall_bench.run.measuring import command_for;"
        "from nostall_bench.naps.definition import NapSettings;"
        "print(json.dumps(command_for(NapSettings(rounds=2, nap_ms=1))))"
    )
    _, *arguments = json.loads(python("-c", ask))
    parts = list(map(json.loads, python(*arguments).splitlines()))
    variants = [run["variant"] for part in parts for run in part["runs"]]
    assert variants == ["sleep", "spin", "spin", "sleep"]
    assert parts[0]["settings"] == {"rounds": 2, "nap_ms": 1}

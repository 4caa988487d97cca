# SPDX-License-Identifier: GPL-2.0-only
"""The data is found wherever the code is, and only when it is needed."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import tomllib

ROOT = Path(__file__).parents[2]

IMPORT_EVERYTHING = """
import importlib, pkgutil, sys

opened = []
sys.addaudithook(lambda event, of: event in ("open", "os.scandir") and opened.append(str(of[0])))
from nostall import resources
resources.files = None  # fails whoever looks for a resource
for name in ("nostall", "nostall_bench"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
print(*opened, sep="\\n")
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Laid out as the wheel is."""
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    places = {"tools/nostall": "nostall"} | build["targets"]["wheel"]["force-include"]
    path = tmp_path_factory.mktemp("zip") / "nostall.zip"
    with zipfile.ZipFile(path, "w") as zipped:
        for source, place in places.items():
            for file in (ROOT / source, *(ROOT / source).rglob("*")):
                if file.is_file() and file.suffix != ".pyc":
                    zipped.write(file, place / file.relative_to(ROOT / source))
    return path


@pytest.fixture
def from_zip(archive, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()

    def run(*words):
        environment = os.environ | {"PYTHONPATH": str(archive), "TMPDIR": str(scratch)}
        command = [sys.executable, *words]
        done = subprocess.run(
            command, capture_output=True, text=True, env=environment, cwd=tmp_path
        )
        assert "Traceback" not in done.stderr
        assert not list(scratch.iterdir())
        return done

    return run


def test_importing_reads_no_data():
    command = [sys.executable, "-c", IMPORT_EVERYTHING]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ours = [Path(line) for line in done.stdout.splitlines() if line.startswith(str(ROOT))]
    read = [path for path in ours if not path.is_relative_to(sys.prefix)]
    assert read
    assert [path for path in read if ".py" not in path.name] == []


def test_profiles_and_keys_come_from_a_zip(from_zip, archive, tmp_path):
    check = "sysctl", "check", "long-fat-path", "--kernel=6.12", "--ram=64GiB", "--json"
    report = json.loads(from_zip("-m", "nostall", *check).stdout)
    assert [Path(file).is_relative_to(archive) for file in report["files"]] == [True, True]
    assert report["settings"]["net.ipv4.tcp_rmem"]["verified"]
    assert from_zip("-m", "nostall", "sysctl", "apply", "conservative", "--root=.").returncode == 0
    (installed,) = (tmp_path / "etc/sysctl.d").iterdir()
    assert installed.read_bytes() == (ROOT / "sysctl.d" / installed.name).read_bytes()


def test_probes_come_from_a_zip(from_zip):
    script = "from nostall.trace import common; print(common.script('crypt.bt'), end='')"
    assert from_zip("-c", script).stdout == (ROOT / "tools/nostall/trace/crypt.bt").read_text()


def test_patches_come_from_a_zip(from_zip, kernel_source):
    done = from_zip("-m", "nostall", "kernel", "patch", "--check", "--only=dm-crypt", kernel_source)
    # Only the patch itself can have told it of this file.
    assert "drivers/md/dm-crypt.c" in done.stderr


def test_a_folder_in_a_zip_is_copied_out_for_another_program(from_zip):
    script = (
        "import subprocess, sys; from nostall import resources\n"
        "copy = resources.on_disk(resources.shipped() / 'modules')\n"
        "print(subprocess.call(['diff', '-r', copy, sys.argv[1]]), copy)"
    )
    status, copy = from_zip("-c", script, ROOT / "modules").stdout.split(maxsplit=1)
    assert (status, "scratch" in copy) == ("0", True)

# SPDX-License-Identifier: GPL-2.0-only
"""nostall.pyz, on a real Python 3.9 that sees no other package, outside the checkout."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from nostall.cli.kernel import kernel
from nostall.cli.main import COMMANDS
from sysctl_image import ETC, plant

ROOT = Path(__file__).parents[3]
PYTHON = shutil.which("python3.9", path=f"{ROOT}/.venv/bin:{os.environ['PATH']}")

IMPORT_EVERYTHING = """
import importlib, pkgutil, sys
sys.path.insert(0, sys.argv[1])
import nostall
for module in pkgutil.walk_packages(nostall.__path__, "nostall."):
    if not module.name.endswith("__main__"):
        print(importlib.import_module(module.name).__name__)
"""

WATCHED = ["click/__init__.py", "click/core.py", "nostall/cli/main.py"]
LIST_WHAT_IS_COMPILED = """
import runpy, sys
sys.addaudithook(lambda event, details: event == "compile" and print(details[1], file=sys.stderr))
sys.argv[:] = sys.argv[1], "--version"
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def build(checkout, folder, **options):
    command = [sys.executable, checkout / "scripts/dist.py", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return folder / "nostall.pyz"


@pytest.fixture(scope="module")
def pyz(tmp_path_factory):
    return build(ROOT, tmp_path_factory.mktemp("dist"))


@pytest.fixture
def bare_python(tmp_path):
    if not PYTHON:
        pytest.skip("there is no python3.9: `make dev` unpacks one on Debian 12")

    def run(*words, **options):
        # -B: a test that limits the size of files would truncate Python's own bytecode.
        command = [PYTHON, "-I", "-S", "-B", *words]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, **options)
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def nostall(bare_python, pyz):
    return lambda *words, **options: bare_python(pyz, *words, **options)


def test_another_checkout_gives_the_same_bytes(pyz, tmp_path):
    copy = tmp_path / "elsewhere"
    for name in ("scripts", "tools", "patches", "modules", "sysctl.d", "build/wheels"):
        shutil.copytree(ROOT / name, copy / name, copy_function=shutil.copyfile)
    for name in ("pyproject.toml", "mypy-host.ini", "Kconfig.fragment", "LICENSE"):
        shutil.copyfile(ROOT / name, copy / name)
    plant(copy, {"tools/nostall/units.py~": "", "tools/nostall/__pycache__/a.pyc": ""})
    again = build(copy, tmp_path, umask=0o077, env=os.environ | {"TZ": "UTC-9"})
    assert again.read_bytes() == pyz.read_bytes()
    subprocess.run(["sha256sum", "--check", "nostall.pyz.sha256"], cwd=tmp_path, check=True)


def test_it_carries_the_licences(pyz):
    names = zipfile.ZipFile(pyz).namelist()
    licensed = {name.partition("-")[0] for name in names if "/LICENSE" in name}
    assert licensed == {"click", "nostall", "tomli"}


def test_every_module_imports(bare_python, pyz):
    assert bare_python("-V").stdout.startswith("Python 3.9.")
    imported = bare_python("-c", IMPORT_EVERYTHING, pyz).stdout.split()
    assert {"nostall.sysctl.audit.rules.files", "nostall.trace.crypt"} <= set(imported)


@pytest.fixture(params=["3.9", "ours"])
def compiled(request, bare_python, pyz, cache):
    """Compiling is most of what the one file adds to the time that a command takes to start."""

    def run(*flags, archive=pyz, **options):
        python = PYTHON if request.param == "3.9" else sys.executable
        command = [python, "-I", "-S", *flags, "-c", LIST_WHAT_IS_COMPILED, archive]
        done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
        assert done.stdout.startswith("nostall, version ")
        names = (name.removeprefix(f"{archive}/") for name in done.stderr.splitlines())
        return sorted(name for name in names if name in WATCHED)

    return run


@pytest.fixture
def cache(monkeypatch):
    # Not below tmp_path: a folder above that may be open to a group.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        monkeypatch.setenv("NOSTALL_CACHE", f"{home}/.cache/nostall")
        yield Path(home, ".cache/nostall/bytecode")


def test_each_module_is_compiled_once_and_then_never_again(compiled, cache):
    assert (compiled("-B"), cache.exists()) == (WATCHED, False)
    assert compiled() == WATCHED
    assert compiled() == []
    assert {path.stat().st_mode & 0o077 for path in (cache, *cache.iterdir())} == {0}


def test_damaged_bytecode_and_that_of_other_source_are_replaced(compiled, cache, pyz, tmp_path):
    copy = shutil.copy(pyz, tmp_path)
    compiled(archive=copy)
    (core,) = cache.glob("click.core.*")
    core.write_bytes(core.read_bytes()[:-100])
    with zipfile.ZipFile(pyz) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name) + b"#" * (name == "nostall/cli/main.py"))
    assert compiled(archive=copy) == ["click/core.py", "nostall/cli/main.py"]
    assert compiled(archive=copy) == []


@pytest.mark.parametrize("compiled", ["3.9"], indirect=True)
@pytest.mark.parametrize("how", [0o770, 0o707, "owner"])
@pytest.mark.parametrize("levels_up", range(4), ids=["file", "its folder", "above", "further"])
def test_bytecode_that_another_user_can_change_is_not_run(compiled, cache, how, levels_up):
    if how == "owner" and os.geteuid():
        pytest.skip("only root can give a file away")
    compiled()
    (core,) = cache.glob("click.core.*")
    opened = [core, *core.parents][levels_up]
    os.chown(opened, 12345, -1) if how == "owner" else opened.chmod(how)
    assert compiled() == (WATCHED if levels_up else ["click/core.py"])


@pytest.mark.parametrize("compiled", ["ours"], indirect=True)
def test_a_cache_that_cannot_be_written_costs_only_time(compiled, cache, monkeypatch):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    assert (compiled(preexec_fn=no_room), list(cache.iterdir())) == (WATCHED, [])
    monkeypatch.setenv("NOSTALL_CACHE", "/proc/.cache/nostall")  # closed even to root
    assert compiled() == WATCHED


def test_a_link_in_place_of_the_cache_is_not_followed(compiled, cache):
    compiled()
    cache.symlink_to(cache.rename(cache.with_name("elsewhere")))
    assert compiled() == WATCHED


def test_a_home_that_does_not_exist_is_not_made(compiled, cache):
    cache.parents[2].rmdir()
    assert (compiled(), cache.parents[2].exists()) == (WATCHED, False)


def test_it_knows_its_version_and_every_command(nostall):
    assert nostall("--version").stdout == f"nostall, version {version('nostall')}\n"
    for words, expected in (([], COMMANDS), (["kernel"], kernel.commands)):
        listing = nostall(*words, "--help").stdout
        assert sorted(re.findall(r"(?m)^  (\w+)  ", listing)) == sorted(expected)


@pytest.mark.parametrize("words", ["bench tcp --vm", "kernel build --series 6.1"])
def test_the_labs_commands_say_what_they_need(nostall, words):
    done = nostall(*words.split())
    assert done.returncode == 2
    assert "need Python 3.11" in done.stderr


def test_a_sized_file_is_applied_audited_and_undone(nostall, tmp_path):
    plant(tmp_path, {f"{ETC}/old.txt": "vm.swappiness = 1\n"})
    host = "--kernel=6.12", "--ram=64GiB"
    sized = nostall("sysctl", "size", "--rtt=300ms", "--rate=3Gbit", "--accept-stalls", *host)
    assert nostall("sysctl", "apply", "-", "--root=.", input=sized.stdout).returncode == 0
    waive = "sysctl", "waive", "--root=.", "--reason=Old", "--expires=2999-01-01", *host
    assert nostall(*waive).returncode == 0
    report = json.loads(nostall("sysctl", "audit", "--root=.", "--json", *host).stdout)
    assert [each["code"] for each in report["waived"]] == ["never-read", "huge-without-limit"]
    assert nostall("sysctl", "undo", "--root=.").returncode == 0
    assert [file.name for file in (tmp_path / ETC).iterdir()] == ["old.txt"]


def test_each_remedy_runs_as_printed(nostall):
    job = "--rtt=300ms", "--rate=3.5 Gbit", "--flows=4", "--kernel=6.12", "--ram=5GiB"
    printed = nostall("sysctl", "size", *job).stderr.splitlines()
    remedies = [line for line in printed if line.startswith(" ")]
    assert len(remedies) == 4
    for remedy in remedies:
        done = subprocess.run(remedy, shell=True, cwd="/", capture_output=True, text=True)
        assert (done.returncode, "net.ipv4.tcp_rmem = " in done.stdout) == (0, True)


def test_apply_rolls_back(nostall, tmp_path):
    # The snapshot and the first file fit under this, and the second file does not.
    most = 8000
    first = plant(tmp_path, {f"{ETC}/61-small.conf": "# mine\n"}) / ETC
    large = "# a comment\n" * 1000 + "kernel.panic = 5\n"
    plant(tmp_path, {"61-small.conf": "vm.swappiness = 10\n", "62-large.conf": large})
    done = nostall(
        *("sysctl", "apply", "61-small.conf", "62-large.conf", "--root=."),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
    )
    assert done.returncode == 2
    assert "File too large. Everything was put back" in done.stderr
    assert [file.read_text() for file in first.iterdir()] == ["# mine\n"]


def test_metrics(nostall):
    printed = nostall("metrics").stdout
    assert 'nostall_collector_success{collector="tcp"} 1' in printed
    assert 'nostall_collector_success{collector="sysctl"} 1' in printed


@pytest.mark.parametrize("command", ["doctor", "flows"])
def test_the_host_is_examined(nostall, command):
    done = nostall(command, "--duration=1", "--json")
    assert done.returncode in (0, 1), done.stderr
    assert json.loads(done.stdout)["format_version"] == 1


def test_kernel_patch_reads_its_patches(nostall, kernel_source):
    done = nostall("kernel", "patch", "--check", "--only=dm-crypt", kernel_source)
    assert "drivers/md/dm-crypt.c" in done.stderr

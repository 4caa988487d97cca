# SPDX-License-Identifier: GPL-2.0-only
"""Disk encryption with no kernel rebuild: two modules, on Debian 12's own images."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nostall.files import data_dir
from nostall.kernel import linux, rebuild
from nostall.kernel.installed import InstalledKernel
from nostall.lab import debian, source
from nostall.lab.build import Kernel, current_kernel, own_modules
from nostall.lab.vm.guest import run_in_guest
from nostall.lab.vm.machine import Machine
from nostall.process import run

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[3]
DISK_TESTS = "crypt or inline or xtsproxy"


@pytest.fixture(scope="module", params=debian.SERIES)
def image(request):
    """A series, Debian's image of it, and its release."""
    kernel = current_kernel(request.param, "debian")
    (modules,) = kernel.modules.iterdir()
    return request.param, kernel, modules.name


def kernel_module(kernel, release, tree, out):
    command = [sys.executable, "-m", "nostall", "kernel", "module", f"--root={kernel.folder}"]
    command += [f"--release={release}", f"--source={tree}", f"--out={out}"]
    return subprocess.run(command, capture_output=True, text=True)


def built_by_dkms(kernel, release, folder):
    settings = (data_dir() / "modules/xtsproxy/dkms.conf").read_text()
    name, version = re.findall(r'PACKAGE_\w+="(.*)"', settings)
    shutil.copytree(data_dir() / "modules/xtsproxy", folder / f"src/{name}-{version}")
    (folder / "dkms").mkdir()
    run(
        *("dkms", "build", f"{name}/{version}", "-k", release, "--dkmstree", folder / "dkms"),
        *("--sourcetree", folder / "src", "--installtree", kernel.modules),
        *("--kernelsourcedir", kernel.modules / release / "build"),
    )
    (module,) = folder.glob(f"dkms/*/*/{release}/*/module/xtsproxy.ko*")
    return module


def test_a_source_with_other_code_is_refused(image, tmp_path):
    series, kernel, release = image
    linux.extract(source.debian_tarball(series), rebuild.NEEDED, tmp_path)
    code = tmp_path / "drivers/md/dm-crypt.c"
    code.write_text(re.sub(r"(#define MIN_IOS\s+)64", r"\g<1>32", code.read_text()))
    done = kernel_module(kernel, release, tmp_path, tmp_path / "out.ko")
    assert (done.returncode, (tmp_path / "out.ko").exists()) == (1, False)
    assert "compiles to other code" in done.stderr


def test_the_dm_crypt_tests_pass_with_both_modules(image, tmp_path, monkeypatch):
    series, original, release = image
    kernel = Kernel(tmp_path / "image")
    shutil.copytree(original.folder, kernel.folder, symlinks=True, ignore=lambda *_: ["usr"])
    updates = kernel.modules / release / "updates"
    updates.mkdir()

    done = kernel_module(kernel, release, source.debian_tarball(series), updates / "dm-crypt.ko")
    assert done.returncode == 0, done.stderr
    assert "could not be compared" not in done.stderr
    shutil.copy(built_by_dkms(kernel, release, tmp_path), updates)
    test_aid = shutil.copytree(own_modules()[1], tmp_path / "fpu_busy")
    headers = InstalledKernel(kernel.modules / release).headers
    run("make", f"--directory={headers}", f"M={test_aid}", "modules", env={"MAKEFLAGS": ""})
    shutil.copy(test_aid / "fpu_busy.ko", updates)
    run("depmod", f"--basedir={kernel.folder}", release)

    monkeypatch.chdir(ROOT)
    tests = ["pytest", "-q", "-m", "not long", "tests/kernel", "-k", DISK_TESTS]
    output = sys.stdout.buffer
    assert run_in_guest(kernel, Machine(), tests, stdout=output, stderr=output, timeout=3600) == 0

# SPDX-License-Identifier: GPL-2.0-only
"""What `nostall kernel package` builds, with no boot."""

import re
import signal
import subprocess

import kernel_packages
import pytest
from kernel_packages import package

from debian_system.root import Root
from debian_system.server import CERTIFICATE
from nostall.installer import packages
from nostall.installer.boot.record import Kernel
from nostall.installer.signing import Key
from nostall.kernel import linux, manifest
from nostall.kernel.folders import SUBSYSTEMS
from nostall.kernel.patchset import touched
from nostall.lab.series.compiling import objects_of
from nostall.process import run

pytestmark = kernel_packages.MARKS


@pytest.fixture
def key(server):
    certificate = server.files / CERTIFICATE
    return Key(str(certificate.with_suffix(".key")), certificate)


def assert_signed(image, modules, key, tmp_path):
    (tmp_path / "owner.pem").write_bytes(key.pem)
    assert "verification OK" in run("sbverify", "--cert", tmp_path / "owner.pem", image)
    assert set(run("modinfo", "--field=signer", *modules).split()) == {"owner"}


@pytest.mark.parametrize(("series", "metapackage"), [("6.1", "amd64"), ("6.12", "6.12-amd64")])
def test_debians_generic_configuration_changes_only_where_we_mean_it_to(series, metapackage):
    depends = run("apt-cache", "depends", f"linux-image-{metapackage}")
    release = re.search(r"Depends: linux-image-(\S+)", depends)[1]
    said = package("--release", release, "--dry-run")[1]
    assert set(re.findall(r"(?m)^  (\w+) +CONFIG_", said)) - {"tools"} <= {
        "fragment",
        "keys",
        "name",
    }
    assert "name     CONFIG_BUILD_SALT" in said
    tree = kernel_packages.tree_of(release)
    assert linux.dotted(linux.release_of(tree)[:2]) == series
    assert "CONFIG_DEBUG_INFO_BTF=y" in (tree / ".config").read_text()
    files = touched(patch for name in SUBSYSTEMS for patch in manifest.patches_of(name))
    objects = objects_of(files, linux.read(tree, files))
    run("make", "--jobs=2", "KCFLAGS=-Werror", *objects, cwd=tree)
    print(f"Compiled for {release}: {' '.join(objects)}")
    assert b"tcp_collapse" in (tree / "net/ipv4/tcp_input.o").read_bytes()
    assert b"force_inline" in (tree / "drivers/md/dm-crypt.o").read_bytes()


def test_an_interrupted_build_goes_on_to_signed_rpms(small, server, key, tmp_path):
    words = *small, "--format=rpm", "--key", key.private, "--certificate", key.certificate
    with kernel_packages.started(*words, stderr=subprocess.PIPE) as first:
        compiling = next(line for line in first.stderr if line.startswith("Compiling"))
        first.send_signal(signal.SIGINT)
    (kernel, devel), said = package(*words, "--out", tmp_path)
    assert (compiling in said, "Unpacking" in said) == (True, False)
    names = run("rpm", "--query", "--package", "--queryformat=%{NAME} ", kernel, devel)
    assert names.split() == ["kernel-nostall", "kernel-nostall-devel"]
    # What would change the boot's default is never reached.
    after_install = run("rpm", "--query", "--package", "--queryformat=%{POSTIN}", kernel)
    assert run("sh", "-c", after_install.partition("exit 0")[0]).strip() in said
    for file in (kernel, devel):
        run("sh", "-c", 'rpm2cpio "$0" | cpio --extract --make-directories', file, cwd=tmp_path)
    (folder,) = tmp_path.glob("lib/modules/*")
    assert folder.name.startswith(server.release + packages.OUR_MARK)
    assert "tcp_collapse" in (folder / "System.map").read_text()
    assert b"force_inline" in (folder / "kernel/drivers/md/dm-crypt.ko").read_bytes()
    assert (tmp_path / "usr/src/kernels" / folder.name / "Module.symvers").exists()
    assert_signed(folder / "vmlinuz", folder.rglob("kernel/**/*.ko"), key, tmp_path)


def test_the_headers_build_a_module_for_the_kernel_and_no_key_is_left(debs, ours, server, tmp_path):
    for file in debs:
        run("dpkg-deb", "--extract", file, tmp_path)
    (source := tmp_path / "module").mkdir()
    (source / "Kbuild").write_text("obj-m := empty.o\n")
    (source / "empty.c").write_text('#include <linux/module.h>\nMODULE_LICENSE("GPL");\n')
    run("make", "--directory", tmp_path / f"usr/src/linux-headers-{ours}", f"M={source}", "modules")
    assert run("modinfo", "--field=vermagic", source / "empty.ko").split()[0] == ours
    assert not list(tmp_path.glob("boot/vmlinuz*"))
    assert not list(tmp_path.rglob("signing_key.pem"))
    assert not (kernel_packages.tree_of(server.release) / "certs/signing_key.pem").exists()


@pytest.mark.parametrize(
    ("base", "following"),
    [
        ("6.1.0-9-amd64", "6.1.0-10-amd64"),
        ("6.1.0-9-cloud-amd64", "6.1.0-10-cloud-amd64"),
        ("6.12.99+deb13-amd64", "6.12.100+deb13-amd64"),
        ("6.12.99+deb13-cloud-amd64", "6.12.99+deb13.1-cloud-amd64"),
    ],
)
def test_the_name_sorts_above_its_base_and_below_the_next(server, base, following):
    first, second = (Kernel(base, f"2027010{day}000000", None, []).release for day in (1, 2))
    order, system = [base, first, second, following], Root(server.files)
    assert system.run(f"linux-version sort {' '.join(reversed(order))}").split() == order
    for count in (2, 3, 4):
        images = " ".join(f"/boot/vmlinuz-{release}" for release in order[:count])
        grubs = system.run(f". /usr/share/grub/grub-mkconfig_lib; version_find_latest {images}")
        assert grubs.split()[-1] == images.split()[-1]

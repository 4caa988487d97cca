# SPDX-License-Identifier: GPL-2.0-only
"""Ways in which audit could pass on something that it did not look at."""

import json

import pytest

from nostall.sysctl.files import profiles
from sysctl_image import ETC, audited, in_process, plant, problems

BROKEN = "vm.swappiness = lots\n"
STUB = "ffffffffffffffff B The real System.map is in the linux-image-<version>-dbg package\n"
STOCK = "ffffffff81000000 T tcp_rcv_established\n"
OURS = f"{STOCK}ffffffff82000000 D __tracepoint_tcp_collapse_slice\n"
UNPATCHED = ["huge-without-limit", "needs-patch"]


@pytest.mark.parametrize(
    ("files", "remedy"),
    [
        ({}, "Mount or unpack"),
        ({"sysctl.d/a.conf": BROKEN}, "the folder above it"),
        ({"a.conf": BROKEN}, "nostall sysctl check"),
        ({f"rootfs/{ETC}/a.conf": BROKEN}, "/rootfs."),
    ],
)
def test_a_folder_that_is_no_root(tmp_path, files, remedy):
    done = in_process("audit", "--root", plant(tmp_path, files), "--json")
    first = json.loads(done.stdout)["findings"][0]
    assert (done.returncode, first["code"], done.stderr) == (1, "not-a-root", "")
    assert remedy in first["message"]
    assert remedy in in_process("apply", "conservative", "--dry-run", "--root", tmp_path).stderr


def test_a_root_with_no_sysctl_files_is_clean(tmp_path):
    assert problems(audited(tmp_path, {"etc/os-release": "ID=debian\n"})) == []


@pytest.mark.parametrize("command", [["audit"], ["undo"], ["apply", "conservative"]])
def test_two_roots_are_refused(tmp_path, command):
    plant(tmp_path, {f"bad/{ETC}/a.conf": BROKEN, f"good/{ETC}/a.conf": ""})
    done = in_process(*command, "--root", tmp_path / "bad", "--root", tmp_path / "good")
    assert done.returncode == 2
    assert "--root is given 2 times" in done.stderr
    assert len(list(tmp_path.rglob("*.conf"))) == 2


def test_two_kernels_are_refused_and_one_twice_is_not():
    check = "check", "conservative", "--ram=16GiB", "--kernel=6.1"
    assert in_process(*check, "--kernel=6.12").returncode == 2
    assert in_process(*check, "--kernel=6.1").returncode == 0


def image_with_large_buffers(folder, release, symbols):
    files = {f"{ETC}/{file.name}": file.read_bytes() for file in profiles.files_of("long-fat-path")}
    files |= {f"lib/modules/{release}/modules.dep": "", f"boot/System.map-{release}": symbols}
    return plant(folder, files)


def codes(*arguments):
    findings = json.loads(in_process(*arguments, "--ram=64GiB", "--json").stdout)["findings"]
    return sorted(each["code"] for each in findings if each["severity"] != "note")


@pytest.mark.parametrize(
    ("release", "symbols", "expected"),
    [
        ("6.1.0-50-amd64", STUB, UNPATCHED),
        ("6.12.107+deb13-cloud-amd64", STUB, UNPATCHED),
        ("6.8.0-59-generic", "", UNPATCHED),
        ("5.14.0-570.32.1.el9_6.x86_64", "", UNPATCHED),
        ("6.12.122-mine", STOCK, UNPATCHED),
        ("6.12.122-mine", "", []),
        ("6.12.122-nostall", OURS, []),
        ("6.1.0-50-amd64", OURS, []),
    ],
)
def test_whether_an_images_kernel_has_the_patch(tmp_path, release, symbols, expected):
    audit = "audit", "--root", image_with_large_buffers(tmp_path, release, symbols)
    assert codes(*audit) == expected
    assert codes(*audit, "--patched") == []
    assert codes(*audit, "--unpatched") == UNPATCHED


def test_apply_refuses_large_buffers_for_an_unpatched_image(tmp_path):
    files = {"etc/os-release": "", "lib/modules/6.1.0-50-amd64/modules.dep": ""}
    apply = "apply", "long-fat-path", "--root", plant(tmp_path, files)
    assert (in_process(*apply).returncode, (tmp_path / ETC).exists()) == (1, False)
    assert in_process(*apply, "--patched").returncode == 0


def test_check_takes_the_flags_too():
    check = "check", "long-fat-path", "--kernel=6.12"
    assert (codes(*check), codes(*check, "--unpatched")) == ([], UNPATCHED)


def test_a_profile_that_hides_a_local_file_says_how_to_name_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(plant(tmp_path, {"conservative": BROKEN}))
    host = "--kernel=6.12", "--ram=16GiB"
    done = in_process("check", "conservative", *host)
    assert done.returncode == 0
    advised = done.stderr.split()[-1].removesuffix(".")
    assert "[rejected]" in in_process("check", advised, *host).stdout
    assert in_process("check", "http2-priority", *host).stderr == ""

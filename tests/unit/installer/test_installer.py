# SPDX-License-Identifier: GPL-2.0-only
"""`kernel module --install` on planted files. tests/lab runs it on whole systems."""

import platform
import subprocess
import sys

import pytest
from click.testing import CliRunner

from nostall import initramfs, resources
from nostall.cli.kernel import module
from nostall.crypt.devices import Device
from nostall.errors import NostallError
from nostall.installer import loaded, places, program, signing, storing, system


def plant(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """No test may reach this machine's own files."""
    for owner, names in (
        (places, ("HOME", "RECORD", "MODULES", "REFUSAL", "DOWNLOADS")),
        (loaded, ("MODULE", "KERNEL_ARGUMENTS")),
        (system, ("OS_RELEASE",)),
        (initramfs, ("BOOT", "BOOT_LOADER_HOOKS")),
        (signing, ("SYS",)),
    ):
        for name in names:
            monkeypatch.setattr(owner, name, tmp_path / name.lower())
    monkeypatch.setattr(initramfs, "DPKG_LOCK", tmp_path / "dpkg/lock")
    return tmp_path


@pytest.mark.parametrize(
    "os_release",
    [
        'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\nPRETTY_NAME="Ubuntu 24.04"\n',
        'ID=debian\nVERSION_ID="11"\n',
        "ID=debian\n",
    ],
)
def test_another_distribution_is_told_which_steps_cannot_be_taken(host, os_release):
    plant(host, {"os_release": os_release})
    with pytest.raises(NostallError, match=r"cannot get the kernel's source.*nothing was changed"):
        CliRunner().invoke(module, ["--install"], catch_exceptions=False)
    assert CliRunner().invoke(module, ["--remove"]).output == "Nothing is installed.\n"
    assert [file.name for file in host.iterdir()] == ["os_release"]


@pytest.mark.parametrize(
    "words",
    [
        "--install --remove",
        "--install --root /",
        "--install --out x.ko",
        "--remove --release 6.1",
        "--remove --source /",
        "--dry-run",
    ],
)
def test_flags_that_would_be_ignored_are_refused(words):
    done = CliRunner().invoke(module, words.split())
    assert (done.exit_code, " with --" in done.output) == (2, True)


def test_the_hooks_program_needs_no_library_and_has_the_patches(tmp_path):
    (archive := tmp_path / "hook.pyz").write_bytes(program.archive())
    script = f"""import sys; sys.path.insert(0, {str(archive)!r})
import nostall.installer.hook
from nostall.kernel import state
print(nostall.__file__, *state.paths("dm-crypt"))"""
    words = subprocess.check_output([sys.executable, "-IS", "-c", script], text=True).split()
    assert words[0].startswith(str(archive))
    assert "drivers/md/dm-crypt.c" in words


def test_the_scripts_and_the_code_name_the_same_places(monkeypatch):
    monkeypatch.undo()
    scripts = {
        name: resources.text("nostall.installer", f"files/{name}")
        for name in places.SCRIPTS.values()
    }
    for word in (places.MODULES, places.REFUSAL, places.OFF_AT_BOOT):
        assert str(word) in scripts["load-dm-crypt.sh"]
    for name in ("image-postinst.sh", "headers-postinst.sh"):
        assert str(places.PROGRAM) in scripts[name]
        assert str(places.RECORD) in scripts[name]
    assert str(places.MODPROBE_RULE) in scripts["dracut.sh"]


def listing(files):
    row = "{}rw-r--r--   1 root     root {:8} Dec 29 14:22 {}\n"
    return "".join(row.format("-" if size else "d", size, name) for name, size in files.items())


OLD = {
    "usr/lib/modules/a/kernel/drivers/md/dm-crypt.ko": 9000,
    "usr/lib/nostall/modules/a/dm-crypt.ko": 9000,
    "usr/lib/cryptsetup": 0,
    "usr/sbin/cryptsetup": 7000,
    "cryptroot/crypttab": 120,
}
NEW = listing(OLD | {"cryptroot/crypttab": 130})


@pytest.fixture
def two_images(host, monkeypatch):
    """An image is its own listing, and a new one is the file of its release in `next`."""
    make = ("sh", "-c", f'cat {host}/next/"$1" >"$0"')
    monkeypatch.setattr(initramfs, "GENERATORS", [initramfs.Generator("sh", make, ("cat",), "")])
    plant(host, {"boot/initrd.img-a": listing(OLD), "boot/initrd.img-b": listing(OLD)})
    plant(host, {"next/a": NEW, "kept": "old", "gone": "old"})
    return {host / "kept": b"new", host / "gone": None, host / "new/folder/hook": b"#!/bin/sh\n"}


def contents(folder):
    return {path: path.is_file() and path.read_text() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("loss", "complaint"),
    [
        (None, "failed"),
        ({"usr/lib/modules/a/kernel/drivers/md/dm-crypt.ko": 0}, "would lack dm-crypt,"),
        ({"usr/sbin/cryptsetup": 0}, "would lack cryptsetup,"),
        ({"cryptroot/crypttab": 60}, "would lack some of cryptroot/crypttab,"),
    ],
)
def test_a_second_image_that_would_not_boot_undoes_everything(host, two_images, loss, complaint):
    plant(host, {"next/b": listing(OLD | loss)} if loss else {})
    before = contents(host)
    with pytest.raises(NostallError, match=complaint):
        storing.change(two_images, ["a", "b"])
    assert contents(host) == before


def test_a_change_that_works_replaces_files_and_images(host, two_images):
    storing.change(two_images, ["a"])
    assert ((host / "kept").read_text(), (host / "gone").exists()) == ("new", False)
    assert (host / "new/folder/hook").stat().st_mode & 0o777 == 0o755
    assert (host / "boot/initrd.img-a").read_text() == NEW
    assert len(list((host / "boot").iterdir())) == 2


def test_no_image_is_made_while_dpkg_is_at_work(host, two_images):
    plant(host, {"dpkg/lock": ""})
    hold = "import fcntl, sys; fcntl.lockf(lock := open(sys.argv[1], 'a'), 2); print(); input()"
    command = [sys.executable, "-uc", hold, host / "dpkg/lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as dpkg:
        dpkg.stdout.readline()
        with pytest.raises(NostallError, match="is at work"):
            initramfs.refresh(["a"])
        dpkg.communicate(b"\n")
    initramfs.refresh(["a"])
    assert (host / "boot/initrd.img-a").read_text() == NEW


def test_a_record_of_version_1_opens_and_a_later_one_is_refused(host):
    plant(host, {"record": '{"format_version": 1, "made_folders": ["/usr/lib/dracut"]}'})
    assert list(map(str, storing.made_folders())) == ["/usr/lib/dracut"]
    plant(host, {"record": '{"format_version": 2}'})
    with pytest.raises(NostallError, match="newer nostall"):
        storing.made_folders()


SLOT = f"modules/{platform.release()}"
BUILT = {"record": "", "module/taint": "\n", f"{SLOT}/built-for": f"{platform.version()}\n"}


@pytest.mark.parametrize(
    ("files", "which", "reason"),
    [
        ({}, "none", None),
        ({"module/taint": "\n"}, "kernel", None),
        ({"module/uevent": ""}, "kernel", None),
        (BUILT | {"module/taint": "OE\n"}, "rebuilt", None),
        ({"record": "", f"{SLOT}/built-for": platform.version()}, "none", None),
        ({"record": ""}, "none", "none was built"),
        (BUILT, "kernel", "loaded first"),
        (BUILT | {f"{SLOT}/built-for": "#1 other\n"}, "kernel", "another build"),
        (
            BUILT | {"refusal": "insmod: ERROR: x: Key was rejected\n"},
            "kernel",
            "(Key was rejected)",
        ),
        (BUILT | {"kernel_arguments": "ro nostall.dm_crypt=off\n"}, "kernel", "boot without"),
        ({"record": "", f"{SLOT}/failure": "no source\n"}, "none", "no source"),
        ({"record": "", "module/taint": "O", f"{SLOT}/failure": "misfit"}, "rebuilt", "will run"),
        (BUILT | {"module/taint": "O", "modules/9/failure": "misfit"}, "rebuilt", "Linux 9 will"),
    ],
)
def test_which_module_is_loaded_and_why(host, files, which, reason):
    plant(host, files)
    found = loaded.examine([], has_patch=False)
    assert (found.loaded, found.wanted) == (which, "record" in files)
    assert [reason in problem.text for problem in found.problems] == [True] * bool(reason)


def test_a_kernel_that_was_built_with_the_patch_lacks_nothing(host):
    plant(host, {"record": "", "module/taint": "\n"})
    assert loaded.examine([], has_patch=True).problems == []


def test_an_open_volume_shows_a_built_in_dm_crypt(host):
    volume = Device("data", "", host)
    assert loaded.examine([volume], has_patch=False).loaded == "kernel"

# SPDX-License-Identifier: GPL-2.0-only
"""What `kernel module --install` and its hooks decide, with the compiler left out."""

import os
import platform
import sys

import pytest
from click.testing import CliRunner
from planting import listing, plant

from nostall.cli.kernel import module
from nostall.errors import CheckFailedError, NostallError
from nostall.installer import building, hook, loaded, places, system
from nostall.kernel import manifest

RUNNING, UNBOOTED = "6.12.1-amd64", "9.9.1-amd64"
SLOT = places.Slot(RUNNING)
OLD, NEW = listing({"init": 1}), listing({"init": 2})
OF_0_2_0 = {
    "record": '{"format_version": 1, "made_folders": []}',
    f"modules/{RUNNING}/dm-crypt.ko": "leaks",
    f"modules/{RUNNING}/built-for": platform.version(),
}


class Build(building.Build):
    release = property(lambda self: self.kernel)

    def steps(self):
        return []


@pytest.fixture(autouse=True)
def debian(host, kernels, next_images, monkeypatch):
    def files_of(build):
        slot = places.Slot(build.release)
        files = {slot.module: b"fixed", slot.patches: manifest.digest("dm-crypt").encode()}
        return {slot.failure: None, **files, slot.built_for: platform.version().encode()}

    for name in ("SCRIPTS", "DEBIAN_SCRIPTS"):
        moved = {host / f"scripts{path}": text for path, text in getattr(places, name).items()}
        monkeypatch.setattr(places, name, moved)
    monkeypatch.setattr(building, "plan", lambda release, _=None: Build(release, None, None, None))
    monkeypatch.setattr(building, "files_of", files_of)
    monkeypatch.setattr(system, "_PROGRAMS", ())
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(platform, "release", lambda: RUNNING)
    kernels[RUNNING] = "6.12.1-1"
    plant(host, {"os_release": "ID=debian\nVERSION_ID=13\n", f"boot/vmlinuz-{RUNNING}": ""})
    plant(host, {f"boot/initrd.img-{RUNNING}": OLD, f"next/{RUNNING}": NEW})


def install(*words):
    return CliRunner().invoke(module, ["--install", *words], catch_exceptions=False).output


def run_hook(monkeypatch, *words):
    monkeypatch.setattr(hook.process, "run_program", lambda program: program())
    monkeypatch.setattr(sys, "argv", ["hook.pyz", *words])
    hook.main()


def image(host):
    return (host / f"boot/initrd.img-{RUNNING}").read_text()


def problems():
    return " ".join(problem.text for problem in loaded.examine([], has_patch=True).problems)


def announcing(name, text):
    file = f"efi_variables/{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
    return {file: b"\6\0\0\0" + f"{text}\0".encode("utf-16-le")}


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (announcing("StubInfo", "systemd-stub 257"), "a unified kernel image"),
        (announcing("LoaderInfo", "systemd-boot 257"), "systemd-boot 257"),
        ({"proxmox_partitions": "1234-ABCD\n"}, "proxmox-boot-tool"),
        ({"kernel_arguments": "initrd=\\EFI\\initrd.img ro\n"}, "the EFI partition"),
        ({"settings": "update_initramfs=no\n"}, "update_initramfs=no"),
    ],
)
def test_an_install_that_the_next_boot_may_not_see_is_no_success(host, files, reason):
    plant(host, files)
    with pytest.raises(CheckFailedError, match=reason):
        install()
    assert image(host) == (OLD if "settings" in files else NEW)


@pytest.mark.parametrize(
    "files",
    [
        announcing("LoaderInfo", "GRUB 2.14"),
        announcing("LoaderInfo", "systemd-boot 257") | {"boot_loader_hooks/systemd-boot": ""},
    ],
)
def test_a_loader_that_gets_the_new_image_is_no_obstacle(host, files):
    plant(host, files)
    assert "Installed." in install()


def test_debians_kernel_does_not_stand_in_for_another_that_runs(host, kernels):
    kernels["6.1.0-1-amd64"] = kernels.pop(RUNNING)
    with pytest.raises(NostallError, match=f"runs Linux {RUNNING}, which is not Debian's"):
        install()
    assert not places.RECORD.exists()


def test_the_module_of_0_2_0_is_reported_until_a_new_one_is_loaded(host):
    plant(host, OF_0_2_0 | {"module/taint": "O", "module/notes/.note.gnu.build-id": "leaks"})
    assert "lookup tables" in problems()
    install()
    assert "stays until the next boot" in problems()
    plant(host, {"module/notes/.note.gnu.build-id": "fixed"})
    assert not problems()


def test_hooks_with_other_patches_are_reported(host):
    plant(host, {"record": OF_0_2_0["record"]})
    assert "Each new kernel would get" in problems()


def test_an_upgrade_of_nostall_renews_the_hooks_and_the_module(host, monkeypatch, capsys):
    plant(host, OF_0_2_0 | {"modules/6.1.0-1-amd64/dm-crypt.ko": "leaks"})
    run_hook(monkeypatch, "upgrade")
    assert [file.read_text() for file in host.glob("modules/*/*.ko")] == ["fixed"]
    assert (image(host), problems(), places.PROGRAM.exists()) == (NEW, "", True)
    assert "lookup tables" in capsys.readouterr().err


def test_an_upgrade_that_cannot_build_takes_the_old_module_out(host, monkeypatch, capsys):
    def plan(release):
        raise NostallError("no source")

    plant(host, OF_0_2_0)
    monkeypatch.setattr(building, "plan", plan)
    run_hook(monkeypatch, "upgrade")
    assert (SLOT.module.exists(), SLOT.built_for.exists(), image(host)) == (False, False, NEW)
    assert "will run its own dm-crypt: no source" in capsys.readouterr().err


def test_purging_nostall_takes_the_hooks_along(host, monkeypatch):
    plant(host, {"dpkg/lock": ""})
    install()
    run_hook(monkeypatch, "purge")
    assert not (host / "scripts").exists()
    assert not SLOT.module.exists()


def test_a_series_that_was_never_booted_waits_for_the_users_word(host, kernels, monkeypatch):
    plant(host, {f"boot/initrd.img-{UNBOOTED}": OLD, f"next/{UNBOOTED}": NEW})
    kernels[UNBOOTED], slot = "9.9.1-1", places.Slot(UNBOOTED)
    assert f"Leave Linux {UNBOOTED} alone" in install()
    with pytest.raises(NostallError, match=r"never booted on Linux 9\.9"):
        run_hook(monkeypatch, "image", UNBOOTED)
    assert (SLOT.module.exists(), slot.module.exists()) == (True, False)
    install("--release", UNBOOTED)
    run_hook(monkeypatch, "image", "9.9.2-amd64")
    assert slot.module.exists()
    assert places.Slot("9.9.2-amd64").module.exists()


def test_another_distribution_gets_the_guarded_loader_and_no_hook_that_needs_apt(host):
    plant(host, {"os_release": "ID=almalinux\n"})
    (host / f"boot/initrd.img-{RUNNING}").rename(host / f"boot/initramfs-{RUNNING}.img")
    assert "Installed." in install("--source", str(host))
    assert all(path.exists() for path in places.SCRIPTS)
    assert not any(path.exists() for path in places.DEBIAN_SCRIPTS)
    assert (host / f"boot/initramfs-{RUNNING}.img").read_text() == NEW

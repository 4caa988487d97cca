# SPDX-License-Identifier: GPL-2.0-only
"""Which initramfs images are kept, through boots and failures. An image's size is its number."""

import multiprocessing
import os
import platform
import signal
import time

import pytest
from planting import plant

from nostall.errors import NostallError
from nostall.installer import hook, initramfs, old_images
from nostall.installer.boot import grub, holding
from nostall.installer.boot.record import Kernel
from nostall.process import run

IMAGE = "boot/initrd.img-a"


@pytest.fixture
def system(host, next_images, monkeypatch):
    class System:
        def remake(self, number, release="a"):
            plant(host, {f"next/{release}": "." * 10 * number})
            initramfs.refresh([release])

        def boot(self, suffix="", microcode=0):
            size = (host / f"{IMAGE}{suffix}").stat().st_size + microcode
            old_images.BOOT_PARAMETERS.write_bytes(bytes(0x21C) + size.to_bytes(4, "little"))
            # Files get their times from a coarse clock.
            time.sleep(0.02)
            booted_at = time.time()
            time.sleep(0.02)
            monkeypatch.setattr(old_images, "_booted_at", lambda: booted_at)

        def upgrade_kernel(self, release="c"):
            hook._after_image(release)

        def kept(self, release="a"):
            return [each.stat().st_size // 10 for each in old_images.of(initramfs.image(release))]

    monkeypatch.setattr(platform, "release", lambda: "a")
    monkeypatch.setattr(hook, "_build", lambda release, images: None)
    plant(host, {IMAGE: "." * 10, "boot/initrd.img-b": "." * 10})
    (made := System()).boot()
    made.remake(2)
    return made


def test_images_that_never_booted_replace_no_copy(system):
    system.remake(3)
    system.upgrade_kernel()
    assert system.kept() == [1]


def test_one_that_booted_replaces_the_copy_or_makes_it_spare(system):
    system.boot()
    system.remake(3)
    assert system.kept() == [2]
    system.boot()
    system.upgrade_kernel("a")
    assert system.kept() == [2]
    system.upgrade_kernel()
    assert system.kept() == []


def test_the_copy_that_the_operator_booted_stays(system):
    system.boot(".nostall-old")
    system.upgrade_kernel()
    system.remake(3)
    assert system.kept() == [1, 2]
    system.boot(".nostall-old2")
    system.remake(4)
    assert system.kept() == [1, 2, 3]
    system.boot()
    system.remake(5)
    assert system.kept() == [4]


def test_a_copy_of_the_same_size_may_be_what_booted(system):
    system.remake(1)
    system.boot()
    system.upgrade_kernel()
    assert system.kept() == [1]


@pytest.mark.parametrize("reason", ["microcode", "not x86", "another kernel"])
def test_where_nothing_tells_what_booted_both_stay(system, monkeypatch, reason):
    system.boot(microcode=5 * (reason == "microcode"))
    if reason == "not x86":
        old_images.BOOT_PARAMETERS.unlink()
    if reason == "another kernel":
        monkeypatch.setattr(platform, "release", lambda: "b")
    system.upgrade_kernel()
    system.remake(3)
    system.remake(4)
    assert system.kept() == [1, 2]


@pytest.mark.parametrize("last_boot", ["this kernel", "another kernel"])
def test_no_copy_that_may_have_booted_is_written_over(system, host, monkeypatch, last_boot):
    system.boot(microcode=5)
    system.remake(3)
    system.boot(".nostall-old2", microcode=5)
    (host / f"{IMAGE}.nostall-old").unlink()
    system.remake(4)
    system.boot(".nostall-old2", microcode=5)
    if last_boot == "another kernel":
        monkeypatch.setattr(platform, "release", lambda: "b")
    with pytest.raises(KeyboardInterrupt), initramfs.drafted(["a"]):
        raise KeyboardInterrupt
    assert system.kept() == [2, 3]
    system.remake(5)
    assert system.kept() == [2, 3, 4]


def test_no_number_of_copies_stops_an_upgrade(system):
    for number in range(3, 13):
        system.boot(microcode=5)
        system.remake(number)
    assert system.kept() == list(range(1, 12))


@pytest.mark.parametrize("restore", ['mv "$0" "$1"', 'cp "$0" "$1" && rm "$0"'])
def test_a_copy_that_the_operator_put_back_is_kept_again(system, host, restore):
    system.boot(microcode=5)
    system.remake(3)
    run("sh", "-c", restore, host / f"{IMAGE}.nostall-old2", host / IMAGE)
    system.remake(4)
    assert system.kept() == [1, 2]


def test_in_a_chroot_any_image_may_have_booted(system, host, monkeypatch):
    monkeypatch.setattr(old_images, "ROOT_OF_INIT", host)
    system.remake(3)
    system.remake(4)
    assert system.kept() == [1, 3]


def test_a_copys_new_mode_is_no_sign_that_the_image_never_booted(system, host):
    system.boot(microcode=5)
    (host / f"{IMAGE}.nostall-old").chmod(0o600)
    system.remake(3)
    assert system.kept() == [1, 2]


def test_an_interrupted_run_leaves_no_copy_of_its_own(system, host):
    def interrupted(*releases):
        plant(host, {f"next/{release}": "." * 30 for release in releases})
        with pytest.raises(KeyboardInterrupt), initramfs.drafted(releases):
            raise KeyboardInterrupt
        return system.kept("a"), system.kept("b"), old_images.SWEEPER.exists()

    system.boot(microcode=5)
    assert interrupted("a", "b") == ([1], [], True)
    (host / f"{IMAGE}.nostall-old").unlink()
    assert interrupted("a") == ([], [], False)


def test_an_image_that_a_package_made_after_the_boot_is_kept(system, host):
    system.boot()
    plant(host, {IMAGE: "." * 30})
    system.remake(4)
    assert system.kept() == [1, 3]


def test_one_kernels_boot_says_nothing_of_anothers_image(system):
    system.remake(2, "b")
    system.boot()
    system.upgrade_kernel()
    assert (system.kept("a"), system.kept("b")) == ([], [1])


def test_the_operators_own_copy_is_left_alone(system, host):
    plant(host, {f"{IMAGE}.bak": "mine"})
    system.boot()
    system.upgrade_kernel()
    system.remake(3)
    assert (host / f"{IMAGE}.bak").read_text() == "mine"


def test_copies_go_with_their_kernel_and_the_hook_with_the_last(system, host):
    def remove(release, image="gone"):
        run(old_images.SWEEPER, release, host / image)
        return system.kept("a"), system.kept("b"), old_images.SWEEPER.exists()

    system.boot(".nostall-old")
    system.remake(3)
    system.remake(2, "b")
    run("shellcheck", old_images.SWEEPER)
    assert remove("a", image=IMAGE) == ([1, 2], [1], True)
    assert remove("a") == ([], [1], True)
    assert remove("b") == ([], [], False)


def test_what_a_kill_leaves_goes_with_the_kernel(host, monkeypatch):
    def killed(release, draft, model):
        draft.write_text("keys")
        os.kill(os.getpid(), signal.SIGKILL)

    plant(host, {IMAGE: "."})
    monkeypatch.setattr(initramfs, "make", killed)
    child = multiprocessing.get_context("fork").Process(target=initramfs.refresh, args=(["a"],))
    child.start()
    child.join()
    (host / IMAGE).unlink()
    assert len(list(initramfs.BOOT.iterdir())) == 1
    run(old_images.SWEEPER, "a", host / "gone")
    assert (list(initramfs.BOOT.iterdir()), old_images.SWEEPER.exists()) == ([], False)


def test_no_copy_is_made_that_no_hook_would_delete(system, host):
    system.boot(microcode=5)
    old_images.SWEEPER.unlink()
    old_images.SWEEPER.mkdir()
    with pytest.raises(IsADirectoryError):
        system.remake(3)
    assert (system.kept(), (host / IMAGE).stat().st_size) == ([1], 20)


def test_spare_copies_make_room_and_a_failure_names_the_others(system, host):
    system.remake(2, "b")
    system.boot()
    (host / "next/a").unlink()
    with pytest.raises(NostallError, match=r"do not boot of \S+/initrd.img-b.nostall-old$"):
        initramfs.refresh(["a"])
    assert system.kept() == []


def test_the_hook_stays_while_boot_is_not_mounted(system, host):
    (host / "boot").rename(host / "unmounted")
    (host / "boot").mkdir()
    initramfs.refresh([])
    assert old_images.SWEEPER.exists()


def test_a_killed_promotions_drafts_go_with_the_package(host, monkeypatch):
    monkeypatch.setattr(grub, "disarm", lambda kernel: None)
    kernel = Kernel("6.12.1", "20270101", None, [])
    for name in ("initrd.img", "vmlinuz"):
        plant(host, {f"boot/.nostall-{name}-{kernel.release}": "keys"})
    holding.withdraw(kernel)
    assert list(initramfs.BOOT.iterdir()) == []

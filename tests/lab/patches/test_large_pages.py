# SPDX-License-Identifier: GPL-2.0-only
"""The TCP patches' selftest on arm64 with 64 KiB pages, which no x86 guest has."""

import subprocess
from pathlib import Path

import pytest

from nostall.files import cache_dir
from nostall.kernel import manifest
from nostall.lab import source
from nostall.lab.build import locked
from nostall.lab.workspace import Workspace
from nostall.process import run

pytestmark = pytest.mark.long

GCC = "aarch64-linux-gnu-gcc"
ARM64 = ("ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-", f"CC=ccache {GCC}")
SELFTEST = "tools/testing/selftests/net/tcp_collapse/tcp_collapse.c"
OPTIONS = (
    *("EXPERT", "ARM64_64K_PAGES", "PRINTK", "BUG", "MULTIUSER", "POSIX_TIMERS", "BINFMT_ELF"),
    *("BLK_DEV_INITRD", "TTY", "SERIAL_AMBA_PL011", "SERIAL_AMBA_PL011_CONSOLE"),
    *("PROC_FS", "PROC_SYSCTL", "NAMESPACES", "NET", "NET_NS", "INET"),
)


def built(series):
    workspace = Workspace(cache_dir() / "builds" / f"{series}-arm64-64k", True, ARM64)
    with locked(workspace.root):
        patches, options = manifest.patches_of("tcp"), {f"CONFIG_{name}": "y" for name in OPTIONS}
        workspace.prepare(source.debian_tarball(series), series, patches, options)
        workspace.compile([], targets=["Image"])
    return workspace


def test_the_selftest_passes_on_arm64(series, tmp_path):
    workspace = built(series)
    run(GCC, "-static", "-O2", "-o", tmp_path / "selftest", workspace.tree / SELFTEST)
    run(GCC, "-static", "-o", tmp_path / "init", Path(__file__).with_name("selftest_init.c"))
    run("cpio", "-o", "--format=newc", "-O", "initramfs", stdin="init\nselftest\n", cwd=tmp_path)
    command = [
        *("qemu-system-aarch64", "-accel", "tcg", "-machine", "virt", "-cpu", "cortex-a57"),
        *("-m", "1024", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"),
        *("-kernel", workspace.objects / "arch/arm64/boot/Image"),
        *("-initrd", tmp_path / "initramfs", "-append", "quiet panic=-1 panic_on_warn=1"),
    ]
    console = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900, check=True
    ).stdout
    print(console)
    assert "pages of 65536:" in console
    assert "pass:6 fail:0" in console

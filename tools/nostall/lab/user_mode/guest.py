# SPDX-License-Identifier: GPL-2.0-only
"""Running a command under the kernel that build.py made."""

import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from nostall import resources
from nostall.errors import NostallError
from nostall.lab.vm import guest
from nostall.lab.vm.initramfs import Job, write_initramfs

CLOCK = "real-cpu"
MEMORY_MIB = 1536
SHARED_MEMORY = Path("/dev/shm")
BOOT_SECONDS = 60
# The guest's kernel keeps no more than the SSE registers of a program.
_WITHOUT_AVX = "glibc.cpu.hwcaps=-AVX,-AVX2,-AVX512F,-AVX512VL,-AVX_Fast_Unaligned_Load"


def run_in_guest(
    program: Path, command: Sequence[str], *, stdout: BinaryIO, stderr: BinaryIO, timeout: float
) -> int:
    """Run `command` as the guest's root, among the host's files, which it cannot write."""
    if shutil.disk_usage(SHARED_MEMORY).free < MEMORY_MIB << 20:
        raise NostallError(
            f"the guest keeps its {MEMORY_MIB} MiB of memory in {SHARED_MEMORY}: make room there"
        )
    job = Job(command, Path.cwd(), share_workdir=False, modules=Path(), boot_modules=[])
    init = resources.on_disk(resources.packaged("nostall.lab.user_mode", "init.sh"))
    patience = guest.Patience(BOOT_SECONDS, timeout, threading.Event())
    console = guest.new_console_log()
    with tempfile.TemporaryDirectory() as scratch:
        initramfs = Path(scratch, "initramfs")
        write_initramfs(initramfs, job, {"NOSTALL_LAB_CLOCK": CLOCK}, init)

        def command_line(ports: Mapping[str, int]) -> list[str]:
            return [
                *("env", f"TMPDIR={SHARED_MEMORY}", str(program), f"mem={MEMORY_MIB}M"),
                *(f"initrd={initramfs}", f"uml_dir={scratch}", "con=null", "con0=null,fd:1"),
                *(f"con{at}=null,fd:{fd}" for at, fd in enumerate(ports.values(), 1)),
                f"GLIBC_TUNABLES={_WITHOUT_AVX}",  # the kernel passes it on to process 1
            ]

        ending = guest.watch(command_line, console, (stdout, stderr), patience)
    return guest.verdict(ending, patience, console)

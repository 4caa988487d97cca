# SPDX-License-Identifier: GPL-2.0-only
"""Kill the guest in mid-write. Debian's own kernel then reads back all that was fsynced."""

import contextlib
import random
import sys
import threading
from concurrent.futures import CancelledError
from io import BytesIO
from pathlib import Path

from nostall.kernel.folders import DEFAULT_SERIES
from nostall.lab.build import current_kernel
from nostall.lab.vm.guest import run_in_guest
from nostall.lab.vm.machine import Machine
from nostall.process import run

HERE = Path(__file__).parent
FILE_SYSTEMS = ("ext4", "xfs", "btrfs")


class PowerSwitch(BytesIO):
    """The guest's output, with one line for each fsynced file."""

    def __init__(self, files_in_each):
        super().__init__()
        self.wanted, self.cut = files_in_each, threading.Event()

    def flush(self):
        if all(self.getvalue().count(name.encode()) >= self.wanted for name in FILE_SYSTEMS):
            self.cut.set()


def test_all_that_was_fsynced_reads_back_on_an_unpatched_kernel(
    series, request, tmp_path, monkeypatch
):
    seed = request.config.getoption("--seed")
    print(f"To repeat this: make torture SERIES={series} SEED={seed}")
    monkeypatch.chdir(tmp_path)
    for name in FILE_SYSTEMS:
        run("truncate", "--size=128M", name)
        run(
            *("cryptsetup", "luksFormat", "--batch-mode", "--disable-locks", "--sector-size=512"),
            *("--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000", name),
            stdin="for the tests",
        )
    # The host's files outlive the guest. Its page cache stands for a disk's volatile cache.
    program = ["env", f"PYTHONPATH={HERE.parents[1] / 'kernel'}", sys.executable]
    program += [str(HERE / "synced_files.py"), seed]
    switch, errors = PowerSwitch(random.Random(seed).randint(20, 60)), BytesIO()
    with contextlib.suppress(CancelledError):
        writing = current_kernel(series, "debug"), Machine(), [*program, "write"]
        run_in_guest(*writing, stdout=switch, stderr=errors, cancel=switch.cut)
    assert switch.cut.is_set(), errors.getvalue().decode()
    synced = switch.getvalue().rpartition(b"\n")[0]
    Path("synced").write_bytes(synced)

    output = BytesIO()
    reading = current_kernel(DEFAULT_SERIES, "debian"), Machine(cpus=1), [*program, "read"]
    assert run_in_guest(*reading, stdout=output, stderr=output) == 0, output.getvalue().decode()
    assert output.getvalue().decode() == f"{len(synced.splitlines())} files are whole\n"
    print(output.getvalue().decode())

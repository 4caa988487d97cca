# SPDX-License-Identifier: GPL-2.0-only
"""dm-crypt checks that need a second kernel, or a view of the guest from outside."""

import contextlib
import random
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from io import BytesIO
from pathlib import Path

import pytest

from nostall.lab.build import current_kernel
from nostall.lab.vm.guest import run_in_guest
from nostall.lab.vm.machine import Machine
from nostall.process import run

ROOT = Path(__file__).parents[3]
MACHINE = Machine(memory_mib=512)
# The guest knows only the passphrase. It takes every path through the cipher, then waits.
USE_VOLUME = """set -e
modprobe null_blk nr_devices=0
disk=/sys/kernel/config/nullb/disk && mkdir $disk
for setting in size=8 memory_backed=1 irqmode=2 power=1; do
    echo ${{setting#*=}} >$disk/${{setting%=*}}
done
dd if=image of=/dev/disk bs=1M oflag=direct
echo passphrase | cryptsetup open /dev/disk ours
{switch}
for size in 4k 64k 256k; do
    dd if=/dev/zero of=/dev/mapper/ours bs=$size count=8 oflag=direct
    dd if=/dev/mapper/ours of=/dev/null bs=$size count=8 iflag=direct
done
{suspend}
echo ready
sleep 3600
"""


def dump_guest_ram():
    """From QEMU's own memory, so that dumping overwrites nothing in the guest."""
    (qemu,) = Path(f"/proc/self/task/{threading.get_native_id()}/children").read_text().split()
    for line in Path(f"/proc/{qemu}/maps").read_text().splitlines():
        start, end = (int(address, 16) for address in line.split()[0].split("-"))
        if end - start == MACHINE.memory_mib << 20 and line.split()[1] == "rw-p":
            with Path(f"/proc/{qemu}/mem").open("rb") as memory:
                memory.seek(start)
                return memory.read(end - start)
    raise AssertionError("QEMU has no mapping of the size of the guest's RAM")


def key_material(flavour, version, *, suspended):
    """How often RAM holds each 16 bytes of the key. Every AES key schedule starts with those."""
    key = random.Random(version).randbytes(64)
    Path("key").write_bytes(key)
    Path("image").write_bytes(bytes(8 << 20))
    run(
        *("cryptsetup", "luksFormat", "--batch-mode", f"--type=luks{version}", "--disable-locks"),
        *("--volume-key-file=key", "--key-size=512", "--pbkdf=pbkdf2"),
        *("--pbkdf-force-iterations=1000", "--offset=8192", "image"),
        stdin="passphrase\n",
    )
    script = USE_VOLUME.format(
        switch="dmsetup message ours 0 force_inline on" if flavour == "lab" else "",
        suspend="cryptsetup luksSuspend ours" if suspended else "",
    )
    found, done, errors = [], threading.Event(), BytesIO()

    class Watcher(BytesIO):
        def flush(self):
            if self.getvalue() == b"ready\n":
                ram = dump_guest_ram()
                found.extend(ram.count(key[start : start + 16]) for start in range(0, 64, 16))
                done.set()

    kernel, command = current_kernel("6.12", flavour), ["sh", "-c", script]
    with contextlib.suppress(CancelledError):
        run_in_guest(kernel, MACHINE, command, stdout=Watcher(), stderr=errors, cancel=done)
    assert found, errors.getvalue().decode()
    print(f"{flavour}, LUKS{version}, {'suspended' if suspended else 'open'}: {found}")
    return found


@pytest.mark.long
@pytest.mark.parametrize("version", [1, 2])
def test_after_luks_suspend_ram_holds_no_more_of_the_key_than_stock(version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    while_open = key_material("lab", version, suspended=False)
    ours = key_material("lab", version, suspended=True)
    stock = key_material("stock", version, suspended=True)
    for before, after, baseline in zip(while_open, ours, stock, strict=True):
        assert after < before, "the search must see the key while the volume is open"
        assert after <= baseline


@pytest.mark.long
def test_the_commands_and_the_harness_on_an_unpatched_kernel(tmp_path):
    def nostall(*arguments):
        command = [sys.executable, "-m", "nostall", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
        assert done.returncode == 0, done.stdout + done.stderr
        return " ".join(done.stdout.split())

    test = "pytest", "-q", "tests/kernel/crypt/test_crypt_commands.py", "-k", "unpatched"
    assert "1 passed" in nostall("vm", "run", "--flavour=stock", "--", *test)
    bench = "--published", "--rounds=1", "--milliseconds=50", f"--out={tmp_path}/result.json"
    report = nostall("bench", "crypt", "--vm", "--flavour=stock", *bench)
    assert "Not run: force-inline: needs the dm-crypt patches" in report

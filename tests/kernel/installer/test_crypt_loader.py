# SPDX-License-Identifier: GPL-2.0-only
"""In a running system, modprobe loads the kernel's own dm-crypt whatever is wrong with ours."""

import platform
import shutil
from pathlib import Path

import pytest

import disks
from nostall import resources
from nostall.installer import places, storing
from nostall.process import run
from nostall_bench.crypt.disks import ram_disk

SLOT = places.Slot(platform.release())
LOADER = places.HOME / "load-dm-crypt"


@pytest.fixture
def installed():
    """Ours is the lab's own module, with one of its symbols renamed."""
    module = Path(run("modinfo", "--filename", "dm-crypt").strip())
    files = {
        path: resources.text("nostall.installer", f"files/{places.SCRIPTS[path]}").encode()
        for path in (LOADER, places.MODPROBE_RULE)
    }
    storing.change({**files, SLOT.built_for: f"{platform.version()}\n".encode()}, [])
    run("objcopy", "--strip-debug", "--redefine-sym=crypt_ctr=our_ctr", module, SLOT.module)
    run("modprobe", "--remove", "dm-crypt")
    yield
    run("modprobe", "--remove", "dm-crypt")
    shutil.rmtree(places.HOME)
    places.MODPROBE_RULE.unlink()
    places.REFUSAL.unlink(missing_ok=True)


def a_volume_loads_ours():
    with ram_disk(disks.DISK_MIB) as disk, disks.volume("ours", disks.table_for(disk)) as node:
        disks.write(node, 0, b"x" * 4096)
        assert disks.read(node, 0, 4096) == b"x" * 4096
    return "our_ctr" in run("grep", "-F", "[dm_crypt]", "/proc/kallsyms")


def test_ours_loads_first(installed):
    assert a_volume_loads_ours()


@pytest.mark.parametrize("file", [SLOT.module, SLOT.built_for, LOADER], ids=lambda file: file.name)
@pytest.mark.parametrize("left", [None, b"", b"#1 SMP another build\n"])
def test_the_kernels_own_loads_when_a_file_is_missing_or_wrong(installed, file, left):
    storing.change({file: left}, [])
    assert not a_volume_loads_ours()
    assert places.REFUSAL.exists() == (file == SLOT.module)

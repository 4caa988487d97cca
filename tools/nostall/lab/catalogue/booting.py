# SPDX-License-Identifier: GPL-2.0-only
"""Booting one of Debian's images, to see its keys."""

import contextlib
import io
import json
import sys
from pathlib import Path
from typing import Any

from nostall.errors import CheckFailedError
from nostall.files import write_if_changed
from nostall.lab.build import Kernel
from nostall.lab.catalogue import probe
from nostall.lab.vm.guest import run_in_guest
from nostall.lab.vm.machine import Machine
from nostall.progress import say
from nostall.sysctl import keys
from nostall.sysctl.keys import values

DEBIAN_HZ = 250
USUAL = Machine(cpus=1)
# A default that differs between the two depends on the machine.
OTHER = Machine(cpus=2, memory_mib=640)
# At one end of their ranges the guest could not go on.
_UNSAFE = (
    *("fs/file-max", "fs/nr_open", "kernel/pid_max", "vm/dirty_writeback_centisecs"),
    *("vm/max_map_count", "vm/min_free_kbytes", "vm/overcommit_memory"),
)


def expected_bounds() -> dict[str, tuple[int, int]]:
    return {
        path: values.bounds(key, DEBIAN_HZ)
        for path, key in keys.table(keys.NEWEST).items()
        if key.type in values.NUMBER_TYPES
        and not (key.one_way or key.removed or "*" in path or path in _UNSAFE)
    }


def observe(folder: Path, machine: Machine = USUAL) -> dict[str, Any]:
    """What probe.py prints there. It is kept beside the image."""
    saved = folder / f"keys-{machine.cpus}-cpus.json"
    if not saved.exists():
        say(f"Booting {folder.name}")
        bounds = expected_bounds() if machine == USUAL else {}
        command = sys.executable, "-I", "-S", probe.__file__, json.dumps(bounds)
        output = io.BytesIO()
        with contextlib.chdir(folder):
            status = run_in_guest(
                Kernel(folder), machine, command, stdout=output, stderr=sys.stderr.buffer
            )
        if status:
            raise CheckFailedError(f"the probe failed on Linux {folder.name}")
        write_if_changed(saved, output.getvalue())
    seen: dict[str, Any] = json.loads(saved.read_text())
    # The guest needs some modules to boot. Those that have keys name a folder for themselves.
    early = {file.stem.partition("-")[2] for file in Kernel(folder).boot_modules}
    for path, facts in seen["keys"].items():
        facts["module"] = facts["module"] or "".join(early.intersection(path.split("/")[:-1]))
    return seen

# SPDX-License-Identifier: GPL-2.0-only
"""The initramfs of one boot: busybox, our scripts, and the job to run."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nostall import process, resources
from nostall.errors import NostallError

LAB_MARKER = Path("/run/nostall-lab")
REPORT_PATTERNS_NAME = "kernel-reports.txt"


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    workdir: Path
    share_workdir: bool
    modules: Path
    boot_modules: Sequence[Path]


def own_file(name: str) -> Path:
    return resources.on_disk(resources.packaged("nostall.lab.vm", name))


def inside_lab() -> bool:
    return LAB_MARKER.is_dir()


def _static_busybox() -> str:
    process.require("busybox")
    busybox = process.find("busybox")
    assert busybox
    if "INTERP" in process.run("readelf", "--program-headers", busybox):
        raise NostallError(
            f"{busybox} is linked dynamically: install a static one (busybox-static)"
        )
    return busybox


def _assignments(values: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in values.items())


def write_initramfs(destination: Path, job: Job, lab_facts: Mapping[str, str], init: Path) -> None:
    """`lab_facts` join the job's environment, which takes only PATH and CI from the host's."""
    settings = {
        "modules": str(job.modules),
        "workdir": str(job.workdir),
        "share_workdir": "yes" if job.share_workdir else "no",
    }
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{process.search_path()}",
        "HOME": "/run",
        # The host's /tmp can hold root's folders, which an ordinary user's QEMU cannot read.
        "TMPDIR": "/run/tmp",
        "LANG": "C.UTF-8",
        "DM_DISABLE_UDEV": "1",
        "CI": os.environ.get("CI", ""),
        **lab_facts,
    }
    # env finds the host's program where busybox's shell would prefer its own applet.
    command = (
        f"unset {' '.join(settings)}\n{_assignments(environment)}"
        f"cd {shlex.quote(str(job.workdir))} && exec /usr/bin/env -- {shlex.join(job.command)}\n"
    )
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "bin").mkdir()
        (root / "job").mkdir()
        for module in job.boot_modules:
            shutil.copy(module, root)
        shutil.copy(_static_busybox(), root / "bin/busybox")
        Path(shutil.copy(init, root / "init")).chmod(0o755)
        shutil.copy(own_file("supervise.sh"), root / "job")
        shutil.copy(own_file(REPORT_PATTERNS_NAME), root / "job")
        (root / "job/settings.sh").write_bytes(os.fsencode(_assignments(settings)))
        (root / "job/command.sh").write_bytes(os.fsencode(command))
        process.run(
            *("cpio", "--create", "--format=newc", "--owner=0:0", "-O", destination),
            stdin="".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*"))),
            cwd=root,
        )

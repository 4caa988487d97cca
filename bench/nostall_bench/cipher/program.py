# SPDX-License-Identifier: GPL-2.0-only
"""Compiling the patched kernel's own files, with its own makefiles, into user programs."""

from pathlib import Path

from nostall import process, resources
from nostall.files import write_if_changed
from nostall.kernel import linux
from nostall.lab import build

# source/ knows the structures of this series.
SERIES = "6.12"
# Each includes files of the kernel, to reach their static functions.
OURS = ("api", "driver", "target", "wrapper")
# Each is one file of ordinary C, linked with all the rest.
PROGRAMS = {"time": "main.c", "bytes": "bytes.c"}
UNCHANGED = {
    "fpu.c": "arch/x86/kernel/fpu/core.c",
    "scatterlist.c": "lib/scatterlist.c",
    "aesni.S": "arch/x86/crypto/aesni-intel_asm.S",
    "avx.S": "arch/x86/crypto/aes-xts-units-x86_64.S",
}
LINKING = (
    # The kernel's code model needs low addresses. Its per-CPU data then works as plain data.
    "-no-pie",
    "-Wl,--defsym=const_pcpu_hot=pcpu_hot",
    # The rest of the kernel is named by code that is never reached.
    "-Wl,--gc-sections,--unresolved-symbols=ignore-all,-z,noexecstack",
)


def compile_to(programs: Path) -> str:
    """Put the programs in that folder, and return the release of Linux that they came from."""
    objects = [f"{Path(name).stem}.o" for name in (*OURS, *UNCHANGED)]
    with build.prepared(SERIES) as workspace:
        folder = workspace.objects / "nostall-cipher"
        for file in resources.packaged("nostall_bench.cipher", "source").iterdir():
            write_if_changed(folder / file.name, file.read_bytes())
        for name, path in UNCHANGED.items():
            write_if_changed(folder / name, f"#include <{path}>\n".encode())
        listed = f"OBJECTS={' '.join(objects)}"
        workspace.make("Compiling the kernel's cipher", f"M={folder}", listed, *objects)
        for name, main in PROGRAMS.items():
            sources = main, *objects
            process.run("gcc", "-O2", "-o", programs / name, *sources, *LINKING, cwd=folder)
        return linux.dotted(linux.release_of(workspace.tree))

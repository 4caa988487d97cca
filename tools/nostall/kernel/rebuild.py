# SPDX-License-Identifier: GPL-2.0-only
"""Building the patched dm-crypt.ko for an installed kernel, from that kernel's source.

A module from other source can load and still lack a fix, or disagree with the kernel about a
structure. So the source has to prove that it is the right one.
"""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from nostall import process
from nostall.errors import CheckFailedError, NostallError
from nostall.kernel import linux, patching, state
from nostall.kernel.installed import InstalledKernel
from nostall.kernel.patchset import OPTIONAL_FOLDERS
from nostall.progress import say

MODULE = "drivers/md/dm-crypt"
NEEDED = (
    f"{MODULE}.c",
    "drivers/md/dm-audit.h",
    "include/crypto",
    "include/linux",
)


@dataclass(frozen=True)
class Rebuilt:
    module: bytes
    plan: patching.Plan
    # Whether the unpatched source gave the machine code of the distribution's module.
    same_code: bool


def _remedy(kernel: InstalledKernel) -> str:
    series = linux.dotted(kernel.version[:2])
    return (
        f"Give the source that {kernel.folder.name} was built from. On Debian that is "
        f"linux-source-{series}, in the version of its linux-image package."
    )


def dm_crypt(kernel: InstalledKernel, given: Path | None) -> Rebuilt:
    check_modular(kernel)
    chosen = given or Path(f"/usr/src/linux-source-{linux.dotted(kernel.version[:2])}.tar.xz")
    if not chosen.exists():
        raise NostallError(f"there is no {chosen}, and no --source. {_remedy(kernel)}")
    process.require("make", "objcopy")
    # Kbuild cannot work in a path with spaces, which TMPDIR may have.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        tree = Path(scratch)
        say(f"Reading {chosen}")
        code = {path for path in state.paths("dm-crypt") if not path.startswith(OPTIONAL_FOLDERS)}
        linux.extract(chosen, sorted({*NEEDED, *code}), tree)
        if difference := _source_difference(kernel, tree):
            raise CheckFailedError(f"{chosen} does not match: {difference}. {_remedy(kernel)}")
        patching.carry_out(patching.plan(tree, ["dm-crypt"], reverse=True))
        same_code = _gives_the_installed_code(kernel, tree)
        if same_code is False:
            raise CheckFailedError(
                f"{chosen} does not match: unpatched, its dm-crypt.c compiles to other code than "
                f"the installed module has. {_remedy(kernel)}"
            )
        plan = patching.plan(tree, ["dm-crypt"], reverse=False)
        patching.carry_out(plan)
        say("Compiling the patched dm-crypt")
        module = _compile(kernel, tree)
        process.run("objcopy", "--strip-debug", module)
        return Rebuilt(module.read_bytes(), plan, bool(same_code))


def doubts(rebuilt: Rebuilt) -> list[str]:
    unproven = (
        "The source's version and headers match. Its dm-crypt.c could not be compared with "
        "the distribution's module, which takes that module and the same compiler."
    )
    return [] if rebuilt.same_code else [unproven]


def check_modular(kernel: InstalledKernel) -> None:
    if (state := kernel.options.get("CONFIG_DM_CRYPT")) != "m":
        raise NostallError(
            f"{kernel.folder.name} has {'dm-crypt built in' if state == 'y' else 'no dm-crypt'}, "
            "so no module can replace it: build a kernel, after `nostall kernel patch`"
        )


def _source_difference(kernel: InstalledKernel, tree: Path) -> str | None:
    if (version := linux.release_of(tree)) != kernel.version:
        return (
            f"it is Linux {linux.dotted(version)}, and the kernel is {linux.dotted(kernel.version)}"
        )
    if not (code := tree / f"{MODULE}.c").is_file():
        return f"it has no {MODULE}.c"
    for name in re.findall(r"#include <((?:linux|crypto)/\S+)>", code.read_text(errors="replace")):
        given, installed = tree / "include" / name, kernel.header(name)
        if given.is_file() and (not installed or installed.read_bytes() != given.read_bytes()):
            return f"its {name} is not the kernel's"
    return None


def _gives_the_installed_code(kernel: InstalledKernel, tree: Path) -> bool | None:
    """None if there is no telling: that takes the distribution's module and its compiler."""
    if not (content := kernel.own_module(MODULE)):
        return None
    say("Compiling the unpatched dm-crypt, to compare it with the installed one")
    ours, theirs = _compile(kernel, tree), tree / "installed.ko"
    theirs.write_bytes(content)
    if _compilers(ours) != _compilers(theirs):
        return None
    return _machine_code(ours) == _machine_code(theirs)


def _compilers(module: Path) -> set[bytes]:
    return set(re.findall(rb"(?:GCC: |clang version )[^\0]+", module.read_bytes()))


def _machine_code(module: Path) -> bytes:
    text = module.with_suffix(".text")
    process.run("objcopy", "--output-target=binary", "--only-section=.text", module, text)
    return text.read_bytes()


def _compile(kernel: InstalledKernel, tree: Path) -> Path:
    module = tree / f"{MODULE}.ko"
    (module.parent / "Kbuild").write_text("obj-m := dm-crypt.o\n")
    process.run(
        *("make", f"--directory={kernel.headers}", f"M={module.parent}", "modules"),
        env={"MAKEFLAGS": ""},
    )
    return module

# SPDX-License-Identifier: GPL-2.0-only
"""Patching a user's own kernel tree: all of it or nothing."""

import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nostall.errors import CheckFailedError, NostallError
from nostall.kernel import folders, linux
from nostall.kernel.diffs import MisfitError, apply_patches

SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@dataclass(frozen=True)
class Plan:
    release: str
    series: str
    # The subsystems that must change. The others are as wanted already.
    changing: list[str]
    contents: dict[Path, bytes]

    @property
    def tested(self) -> bool:
        return self.release in folders.TESTED_RELEASES


def _patched(tree: Path, patches: Sequence[Path], reverse: bool) -> dict[Path, bytes]:
    """What the files would hold. It works on copies."""
    names = sorted(set().union(*map(folders.touched_files, patches)))
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            if (tree / name).is_file():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(tree / name, Path(scratch, name))
        apply_patches(Path(scratch), patches, reverse=reverse)
        return {tree / name: Path(scratch, name).read_bytes() for name in names}


def plan(tree: Path, subsystems: Sequence[str], reverse: bool) -> Plan:
    version = linux.release_of(tree)
    release, chosen = ".".join(map(str, version)), folders.nearest(*version[:2])
    changing, contents = [], dict[Path, bytes]()
    for subsystem in subsystems:
        patches = folders.patches_for(chosen, subsystem)
        # A tree is patched if the patches come out of it. Some would also go in a second time.
        try:
            undone = _patched(tree, patches, reverse=True)
        except MisfitError as not_in:
            try:
                done = _patched(tree, patches, reverse=False)
            except MisfitError as not_out:
                raise CheckFailedError(
                    f"{(not_in if reverse else not_out).detail}\n{tree} is Linux {release}, and is "
                    f"unchanged. Use Linux {' or '.join(folders.TESTED_RELEASES)} with no other "
                    "change to those files, or choose the patches that fit with --only."
                ) from None
            change = {} if reverse else done
        else:
            change = undone if reverse else {}
        changing += [subsystem] if change else []
        contents |= change
    return Plan(release, chosen, changing, contents)


def carry_out(plan: Plan) -> None:
    """Write every new file beside the old one first, so that only renames remain."""
    with contextlib.ExitStack() as tidy:
        ready = {}
        try:
            for link, content in plan.contents.items():
                file = link.resolve()
                ready[file] = beside = file.with_name(f".{file.name}.nostall")
                tidy.callback(_remove, beside)
                beside.write_bytes(content)
                shutil.copymode(file, beside)
                if os.geteuid() == 0:
                    os.chown(beside, file.stat().st_uid, file.stat().st_gid)
        except OSError as error:
            raise NostallError(
                f"cannot write beside {file} ({error.strerror}), so the tree is unchanged: "
                "make it writable, or patch a copy"
            ) from None
        tidy.callback(signal.pthread_sigmask, signal.SIG_UNBLOCK, SIGNALS)
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        for file, beside in ready.items():
            beside.replace(file)


def _remove(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()

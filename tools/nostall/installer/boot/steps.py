# SPDX-License-Identifier: GPL-2.0-only
"""The package's program, `/usr/lib/nostall-kernel/RELEASE/boot STEP`."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import sys
from pathlib import Path

from nostall import process
from nostall.errors import CheckFailedError, NostallError
from nostall.installer import initramfs, packages
from nostall.installer.boot import grub, holding, record
from nostall.installer.boot.record import Kernel
from nostall.progress import say

# A default route in each table, other than IPv6's standing refusal.
DEFAULT_ROUTES = {
    Path("/proc/net/route"): r"(?m)^\S+\t0{8}\t(\S+\t){5}0{8}\t",
    Path("/proc/net/ipv6_route"): r"(?m)^0{32} 00 .* (?!lo$)\S+$",
}
USAGE = "as root, give `try`: the next boot tries this kernel, and it stays if the system comes up"


def _routed() -> bool:
    tables = DEFAULT_ROUTES.items()
    return any(file.exists() and re.search(route, file.read_text()) for file, route in tables)


def _refuse_if_behind(kernel: Kernel) -> None:
    if lag := record.lag_of(kernel):
        raise NostallError(str(lag))


def _run_hooks(folder: str, action: str, kernel: Kernel) -> None:
    """As for any kernel, but they make no initramfs."""
    arguments = f"--arg={kernel.release}", f"--arg={kernel.image}"
    if Path(folder).is_dir():
        settings = {"DEB_MAINT_PARAMS": action, "INITRD": "No"}
        process.run("run-parts", *arguments, folder, env=settings)


def try_once(kernel: Kernel) -> None:
    if kernel.confirmed:
        say(f"Linux {kernel.release} is confirmed already.")
        return
    _refuse_if_behind(kernel)
    try:
        holding.hold(kernel)
    except (NostallError, OSError) as error:
        raise NostallError(f"{error}\nThen run:\n  {kernel.program} try") from None
    if _routed():
        (kernel.held / "needs-route").touch()
    grub.arm(kernel)
    say(f"The next boot tries Linux {kernel.release}, once. If the system comes up, it stays.")
    if not grub.default_is_first():
        say("GRUB_DEFAULT is not 0, so later boots take the entry that it names.")


def install(kernel: Kernel) -> None:
    """A package that is left half-configured would hold up security upgrades."""
    others = packages.kernels()
    if not kernel.base_version and not kernel.baseline.exists() and others:
        known = [others[kernel.base]] if kernel.base in others else others.values()
        kernel.baseline.write_text(max((each.version for each in known), key=packages.by_age))
    try:
        try_once(kernel)
    except (NostallError, OSError) as error:
        say(
            f"nostall: Linux {kernel.release} will not boot, and the default is as it was.\n{error}"
        )


def confirm(kernel: Kernel) -> None:
    """Its unit runs this again after status 1."""
    if platform.release() != kernel.release or not kernel.held.exists():
        return
    _refuse_if_behind(kernel)
    if (kernel.held / "needs-route").exists() and not _routed():
        raise CheckFailedError("not confirmed yet: the old kernel had a default route")
    holding.promote(kernel)
    say(f"Linux {kernel.release} is confirmed.")


def _outranks(kernel: Kernel, other: str) -> bool:
    return grub.lists_first(kernel) or max(other, kernel.release, key=packages.by_age) != other


def give_way(kernel: Kernel) -> None:
    """After each kernel's install. One with a later name boots by itself, and ours stays below."""
    if not (lag := record.lag_of(kernel)):
        return
    if kernel.held.exists() or (kernel.confirmed and _outranks(kernel, lag.newer)):
        holding.withdraw(kernel)
        _run_hooks("/etc/kernel/postrm.d", "remove", kernel)
    if record.standing() == (kernel, lag):
        say(f"nostall: {lag}")


def remove(kernel: Kernel) -> None:
    if kernel.confirmed and list(initramfs.BOOT.glob("vmlinuz-*")) == [kernel.image]:
        raise NostallError(f"Linux {kernel.release} is the only kernel: first install another")
    holding.withdraw(kernel)
    kernel.baseline.unlink(missing_ok=True)


def menu(kernel: Kernel) -> None:
    print(grub.menu_part(kernel), end="")


# dpkg holds its lock during the second kind, and `menu` runs inside the others.
_LOCKING = {"try": try_once, "confirm": confirm}
_INNER = {"install": install, "give-way": give_way, "remove": remove, "menu": menu}


def _take_step(words: list[str]) -> None:
    name, steps = " ".join(words), {**_LOCKING, **_INNER}
    if name not in steps or os.geteuid() != 0:
        raise NostallError(USAGE)
    kernel = record.read(Path(sys.argv[0]).resolve().with_name("kernel.json"))
    with contextlib.ExitStack() as stack:
        if name in _LOCKING:
            try:
                stack.enter_context(initramfs.without_dpkg())
            except NostallError as error:
                raise CheckFailedError(str(error)) from None
        steps[name](kernel)


def main() -> None:
    os.umask(0o022)
    process.run_program(lambda: _take_step(sys.argv[1:]))

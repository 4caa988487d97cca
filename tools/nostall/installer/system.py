# SPDX-License-Identifier: GPL-2.0-only
"""`kernel module --install` and `--remove`: first a plan, which changes nothing, then doing it."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import resources
from nostall.errors import NostallError
from nostall.installer import building, initramfs, loader, packages, places, program, storing

# The loader and modprobe's rule run these.
_PROGRAMS = ("/bin/sh", "/sbin/insmod", "/sbin/modprobe")


def _alone() -> contextlib.AbstractContextManager[None]:
    if os.geteuid() != 0:
        raise NostallError("this changes the system's modules and initramfs: run it with sudo")
    os.umask(0o022)
    return initramfs.without_dpkg()


def remade(releases: Iterable[str]) -> list[str]:
    """Those whose image we may and can make again."""
    if initramfs.frozen() or not initramfs.generator():
        return []
    return [release for release in releases if initramfs.image(release).exists()]


def _remake(releases: Sequence[str]) -> list[str]:
    return [f"Make {initramfs.image(each)} again, and keep the old one." for each in releases]


def unreached(releases: Sequence[str]) -> str | None:
    """Why the next boot may use an initramfs that does not have our change."""
    if not releases:
        return None
    if other := loader.keeps_its_own_initramfs():
        return f"this host boots through {other}, which has an initramfs of its own"
    if initramfs.frozen():
        return f"{initramfs.SETTINGS} has update_initramfs=no"
    if (left := sorted({*releases} - {*remade(releases)})) and any(initramfs.BOOT.glob("initr*")):
        return f"there is no initramfs of Linux {left[0]} that nostall can make again"
    return None


def hooks(accepted: Iterable[str], beside: Iterable[Path] = ()) -> dict[Path, bytes | None]:
    """The record comes first, since a removal after a kill needs it."""
    scripts = places.SCRIPTS | (places.DEBIAN_SCRIPTS if packages.on_debian() else {})
    files = {places.PROGRAM: program.archive("nostall.installer.hook", patches=True)}
    for path, name in scripts.items():
        files[path] = resources.text("nostall.installer", f"files/{name}").encode()
    return {places.RECORD: storing.record_for([*files, *beside], accepted), **files}


class Installation(NamedTuple):
    builds: list[building.Build]
    # The kernels that get no module, and why.
    passed_over: dict[str, str]

    @property
    def releases(self) -> list[str]:
        return [build.release for build in self.builds]

    def _outdated(self) -> list[places.Slot]:
        return [
            each for each in places.slots() if each.outdated and each.release not in self.releases
        ]

    def steps(self) -> list[str]:
        later = ["Add hooks that do the same for each new kernel, and that fill its initramfs."]
        return [
            *(step for build in self.builds for step in build.steps()),
            f"Have modprobe try it before the distribution's, through {places.MODPROBE_RULE}.",
            *(later if packages.on_debian() else []),
            *(f"Leave Linux {release} alone: {why}" for release, why in self.passed_over.items()),
            *(f"Remove {slot.module}, which has other patches." for slot in self._outdated()),
            *_remake(remade(self.releases)),
        ]

    def carry_out(self) -> None:
        files: dict[Path, bytes | None] = {}
        for slot in self._outdated():
            files |= slot.emptied()
        for build in self.builds:
            with _or_another(build.release, len(self.builds)):
                files |= building.files_of(build)
        for release, why in self.passed_over.items():
            files[places.Slot(release).failure] = f"{why}\n".encode()
        accepted = map(building.series_of, self.releases)
        storing.change(hooks(accepted, files) | files, remade(self.releases))


@contextlib.contextmanager
def _or_another(release: str, count: int) -> Iterator[None]:
    try:
        yield
    except NostallError as error:
        if count > 1:
            error.args = (f"{error}\nThat is for Linux {release}: --release names one kernel.",)
        raise


def running_and_newer() -> list[str]:
    """Older kernels keep their initramfs as it is, to boot from."""
    age = {name: packages.by_age(each.version) for name, each in packages.kernels().items()}
    if not age:
        return []
    oldest = age.get(platform.release(), max(age.values()))
    return [release for release in sorted(age) if not age[release] < oldest]


def _unasked_releases() -> list[str]:
    running = platform.release()
    # In a chroot, the running kernel is not this system's.
    if running not in packages.kernels() and (initramfs.BOOT / f"vmlinuz-{running}").exists():
        raise NostallError(
            f"this host runs Linux {running}, which is not Debian's: give its source with "
            "--source, or name one of Debian's kernels with --release"
        )
    if not (releases := running_and_newer()):
        raise NostallError("no linux-image package is installed: install one")
    return releases


@contextlib.contextmanager
def installation(release: str | None, source: Path | None) -> Iterator[Installation]:
    if not source and not packages.on_debian():
        raise NostallError(
            "only on Debian 12 and 13 can the kernel's source be found: give it with --source"
        )
    if missing := [name for name in _PROGRAMS if not Path(name).exists()]:
        raise NostallError(f"loading the module takes {' and '.join(missing)}: install kmod")
    with _alone():
        one = release or (platform.release() if source else None)
        releases, plan = [one] if one else _unasked_releases(), Installation([], {})
        chosen = building.series_of(one or platform.release())
        accepted = [*(storing.record() or storing.Record()).accepted_series, chosen]
        for each in releases:
            try:
                building.check_booted(each, accepted)
            except NostallError as error:
                if len(releases) == 1:
                    raise
                plan.passed_over[each] = str(error)
                continue
            with _or_another(each, len(releases)):
                plan.builds.append(building.plan(each, source))
        yield plan


class Removal(NamedTuple):
    files: list[Path]
    # Those whose image holds our files.
    releases: list[str]

    def steps(self) -> list[str]:
        paths = *places.SCRIPTS, *places.DEBIAN_SCRIPTS, places.HOME
        left = [path for path in paths if path.exists() and path.parent != places.HOME]
        return [*(f"Remove {path}." for path in left), *_remake(remade(self.releases))]

    def carry_out(self) -> None:
        made = (storing.record() or storing.Record()).made_folders
        storing.change(dict.fromkeys(self.files), remade(self.releases))
        shutil.rmtree(places.DOWNLOADS, ignore_errors=True)
        # The record goes last: a rerun after a kill needs it.
        storing.remove_empty(map(Path, made))
        shutil.rmtree(places.HOME, ignore_errors=True)


@contextlib.contextmanager
def removal() -> Iterator[Removal]:
    if not initramfs.DPKG_LOCK.parent.is_dir() and not places.HOME.exists():
        yield Removal([], [])
        return
    with _alone():
        storing.record()
        modules = [file for slot in places.slots() for file in slot.emptied()]
        releases = initramfs.holding(places.MODPROBE_RULE.name)
        yield Removal([*places.DEBIAN_SCRIPTS, *reversed(places.SCRIPTS), *modules], releases)

# SPDX-License-Identifier: GPL-2.0-only
"""`kernel module --install` and `--remove`: first a plan, which changes nothing, then doing it."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nostall import initramfs, resources
from nostall.errors import NostallError
from nostall.installer import building, packages, places, program, storing

OS_RELEASE = Path("/etc/os-release")


def _check_debian() -> None:
    text = OS_RELEASE.read_text() if OS_RELEASE.exists() else ""
    fields = dict(re.findall(r"""(?m)^(\w+)=["']?([^"'\n]*)""", text))
    if fields.get("ID") != "debian" or fields.get("VERSION_ID") not in ("12", "13"):
        raise NostallError(
            f"--install is for Debian 12 and 13, and this is {fields.get('PRETTY_NAME', 'neither')}"
            ". Here it cannot get the kernel's source, hook into kernel upgrades, find the signing "
            "key or refresh the initramfs, so nothing was changed. "
            "`nostall kernel module --source DIR` only builds the module."
        )


def _alone() -> contextlib.AbstractContextManager[None]:
    if os.geteuid() != 0:
        raise NostallError("this changes the system's modules and initramfs: run it with sudo")
    os.umask(0o022)
    return initramfs.without_dpkg()


def _remake(releases: list[str]) -> list[str]:
    return [f"Make {initramfs.image(release)} again." for release in releases]


class Installation(NamedTuple):
    builds: list[building.Build]

    @property
    def images(self) -> list[str]:
        return [build.release for build in self.builds if initramfs.image(build.release).exists()]

    def steps(self) -> list[str]:
        return [
            *(step for build in self.builds for step in build.steps()),
            f"Have modprobe try it before the distribution's, through {places.MODPROBE_RULE}.",
            "Add hooks that do the same for each new kernel, and that fill its initramfs.",
            *_remake(self.images),
        ]

    def carry_out(self) -> None:
        files: dict[Path, bytes | None] = {places.PROGRAM: program.archive()}
        for build in self.builds:
            with _or_another(build.release, len(self.builds)):
                files |= building.files_of(build)
        for path, name in places.SCRIPTS.items():
            files[path] = resources.text("nostall.installer", f"files/{name}").encode()
        storing.change({places.RECORD: storing.record_for(files), **files}, self.images)


@contextlib.contextmanager
def _or_another(release: str, count: int) -> Iterator[None]:
    try:
        yield
    except NostallError as error:
        if count > 1:
            error.args = (f"{error}\nThat is for Linux {release}: --release names one kernel.",)
        raise


def _running_and_newer() -> list[str]:
    """Older kernels keep their initramfs as it is, to boot from."""
    if not (kernels := packages.kernels()):
        raise NostallError("no linux-image package is installed: install one")
    age = {release: packages.by_age(package.version) for release, package in kernels.items()}
    oldest = age.get(platform.release(), max(age.values()))
    return [release for release in sorted(age) if not age[release] < oldest]


@contextlib.contextmanager
def installation(release: str | None, source: Path | None) -> Iterator[Installation]:
    _check_debian()
    with _alone():
        storing.made_folders()
        one = release or (platform.release() if source else None)
        releases, builds = [one] if one else _running_and_newer(), []
        for each in releases:
            with _or_another(each, len(releases)):
                builds.append(building.plan(each, source))
        yield Installation(builds)


class Removal(NamedTuple):
    files: list[Path]
    images: list[str]

    def steps(self) -> list[str]:
        left = [path for path in (*places.SCRIPTS, places.HOME) if path.exists()]
        removals = [f"Remove {path}." for path in left if path.parent != places.HOME]
        return [*removals, *_remake(self.images)]

    def carry_out(self) -> None:
        made = storing.made_folders()
        storing.change(dict.fromkeys(self.files), self.images)
        shutil.rmtree(places.DOWNLOADS, ignore_errors=True)
        # The record goes last: a rerun after a kill needs it.
        storing.remove_empty(made)
        shutil.rmtree(places.HOME, ignore_errors=True)


@contextlib.contextmanager
def removal() -> Iterator[Removal]:
    if not initramfs.DPKG_LOCK.parent.is_dir():
        yield Removal([], [])
        return
    with _alone():
        storing.made_folders()
        modules = [file for slot in places.slots() for file in (slot.built_for, slot.module)]
        images = initramfs.holding(places.MODPROBE_RULE.name)
        yield Removal([*reversed(places.SCRIPTS), *modules], images)

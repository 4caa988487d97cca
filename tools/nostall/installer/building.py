# SPDX-License-Identifier: GPL-2.0-only
"""One kernel's module: first a plan, which checks what it can at once, then the files."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.errors import NostallError
from nostall.installer import packages, places, signing
from nostall.kernel import linux, manifest, patching, rebuild
from nostall.kernel.installed import InstalledKernel
from nostall.progress import say

_TOOLS = {"make": "make", "objcopy": "binutils", "xz": "xz-utils"}


class Build(NamedTuple):
    kernel: InstalledKernel
    # That of Debian's package, where the source comes from apt.
    version: str | None
    source: Path | None
    key: signing.Key | None

    @property
    def release(self) -> str:
        return self.kernel.folder.name

    @property
    def series(self) -> str:
        return linux.dotted(self.kernel.version[:2])

    def steps(self) -> list[str]:
        source = self.source or f"linux-source-{self.series} {self.version}, from apt"
        signature = f"Sign it with {self.key.private}" if self.key else "Leave it unsigned"
        return [
            f"Build dm-crypt for Linux {self.release} from {source}, if that passes the checks.",
            f"{signature}, and put it in {places.Slot(self.release).module.parent}.",
        ]


def series_of(release: str) -> str:
    return ".".join(re.findall(r"\d+", release)[:2])


def check_booted(release: str, accepted: Collection[str]) -> None:
    """A patch can fit a new series and still be wrong, and udev would turn the mode on at boot."""
    booted = map(series_of, manifest.load().booted("dm-crypt"))
    if (series := series_of(release)) not in (*booted, *accepted):
        raise NostallError(
            f"the patches were never booted on Linux {series}. To run them there all the same, "
            "name that kernel with --release."
        )


def plan(release: str, source: Path | None = None) -> Build:
    installed = packages.kernels() if packages.on_debian() else {}
    if release not in installed and not source:
        raise NostallError(
            f"no linux-image package has installed Linux {release}: give its source with --source"
            + (f", or give --release one of {', '.join(installed)}" if installed else "")
        )
    version = installed[release].version if release in installed else None
    key = signing.usable_key(release)
    if version:
        _check_tools(release, version)
    kernel = InstalledKernel(Path("/lib/modules", release))
    rebuild.check_modular(kernel)
    # The fallback is whatever modprobe finds, so that must be the distribution's.
    for other in kernel.folder.glob("updates/**/dm-crypt.ko*"):
        raise NostallError(
            f"{other} hides the distribution's dm-crypt. Take it out first:\n"
            f"  rm {other} && depmod {release}"
        )
    return Build(kernel, version, source, key)


def _check_tools(release: str, version: str) -> None:
    missing = [package for program, package in _TOOLS.items() if not process.find(program)]
    if not (headers := packages.version_of(f"linux-headers-{release}")):
        missing.append(packages.headers_to_install(release))
    if missing:
        raise NostallError(f"the build needs more packages:\n  apt-get install {' '.join(missing)}")
    if headers != version:
        raise NostallError(
            f"Linux {release} is at version {version}, and its headers are at {headers}. "
            f"Upgrade both:\n  apt-get install linux-image-{release} linux-headers-{release}"
        )


def files_of(build: Build) -> dict[Path, bytes | None]:
    given = contextlib.nullcontext(build.source) if build.source else None
    with given or packages.source(build.series, str(build.version), places.DOWNLOADS) as source:
        rebuilt = rebuild.dm_crypt(build.kernel, source)
    say("\n".join([*rebuild.doubts(rebuilt), *patching.testing_notes(rebuilt.plan)]))
    module = (
        signing.signed_module(rebuilt.module, build.key, build.kernel)
        if build.key
        else rebuilt.module
    )
    slot = places.Slot(build.release)
    return {
        slot.failure: None,
        slot.module: module,
        slot.patches: manifest.digest("dm-crypt").encode(),
        slot.built_for: _build_name(build.kernel),
    }


def _build_name(kernel: InstalledKernel) -> bytes:
    """As `uname -v` prints it."""
    header = kernel.header("generated/utsversion.h") or kernel.header("generated/compile.h")
    if not (found := header and re.search(rb'UTS_VERSION "(.*)"', header.read_bytes())):
        raise NostallError(f"{kernel.headers} does not say which build it is of: reinstall it")
    return found[1] + b"\n"

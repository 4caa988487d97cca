# SPDX-License-Identifier: GPL-2.0-only
"""What dpkg and apt know of kernels. Nothing here takes or waits for their locks."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.errors import NostallError
from nostall.progress import say

OS_RELEASE = Path("/etc/os-release")
# In the release of each kernel from `kernel package`. With no hyphen, it sorts beside its base.
OUR_MARK = "+nostall."


def on_debian() -> bool:
    """12 or 13, whose packages of kernel source we know."""
    text = OS_RELEASE.read_text() if OS_RELEASE.exists() else ""
    fields = dict(re.findall(r"""(?m)^(\w+)=["']?([^"'\n]*)""", text))
    return fields.get("ID") == "debian" and fields.get("VERSION_ID") in ("12", "13")


class Package(NamedTuple):
    version: str
    configured: bool


def _on_disk(pattern: str) -> dict[str, Package]:
    columns = "--showformat=${Package} ${db:Status-Status} ${Version}\n"
    try:
        listing = process.run("dpkg-query", "--show", columns, pattern)
    except process.CommandError:  # none matches
        return {}
    rows = (line.split(" ") for line in listing.splitlines())
    return {
        name: Package(version, state not in ("unpacked", "half-configured"))
        for name, state, version in rows
        if state not in ("not-installed", "config-files", "half-installed")
    }


def version_of(name: str) -> str | None:
    package = _on_disk(name).get(name)
    return package.version if package else None


def kernels() -> dict[str, Package]:
    """The distribution's, by release. A metapackage's name is no release, so it has no modules."""
    images = {
        name.removeprefix("linux-image-").removesuffix("-unsigned"): package
        for name, package in _on_disk("linux-image-*").items()
        if OUR_MARK not in name
    }
    return {name: each for name, each in images.items() if Path("/lib/modules", name).is_dir()}


def _compare(version: str, other: str) -> int:
    for relation, order in (("lt", -1), ("gt", 1)):
        with contextlib.suppress(process.CommandError):
            process.run("dpkg", "--compare-versions", version, relation, other)
            return order
    return 0


by_age = functools.cmp_to_key(_compare)


def headers_to_install(release: str) -> str:
    """With the metapackages that bring each later kernel's, beside those that bring its image."""
    flavours = (name.removeprefix("linux-image-") for name in _on_disk("linux-image-*"))
    follows = [each for each in flavours if each.endswith(release.rpartition("-")[2])]
    names = [each for each in follows if each not in kernels()]
    return " ".join(f"linux-headers-{name}" for name in (release, *names))


def offered(package: str) -> str | None:
    """The version that apt would install."""
    policy = process.run("apt-cache", "policy", package)
    found = re.search(rf"(?m)^{re.escape(package)}:\n.*\n  Candidate: (\d\S*)$", policy)
    return found[1] if found else None


@contextlib.contextmanager
def source(series: str, version: str, scratch: Path) -> Iterator[Path]:
    """The tarball of the installed package, or of one that is downloaded and not installed."""
    package = f"linux-source-{series}"
    tarball = Path(f"/usr/src/{package}.tar.xz")
    if version_of(package) == version and tarball.exists():
        yield tarball
        return
    with unpacked(f"{package}={version}", scratch) as files:
        yield files / tarball.relative_to("/")


@contextlib.contextmanager
def unpacked(wanted: str, scratch: Path) -> Iterator[Path]:
    """The files of a package from apt. `scratch` is made, and deleted."""
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        archive = _download(wanted, scratch / "download")
        process.run("dpkg-deb", "--extract", archive, scratch)
        archive.unlink()
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _download(wanted: str, folder: Path) -> Path:
    say(f"Downloading {wanted}")
    folder.mkdir(parents=True)
    if os.geteuid() == 0:
        shutil.chown(folder, "_apt")  # or else apt talks to the mirror as root
    # While apt runs the hook, its own cache is not ours to write.
    no_cache = "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="
    try:
        process.run("apt-get", *no_cache, "download", wanted, cwd=folder)
    except process.CommandError as error:
        raise NostallError(
            f"apt cannot get {wanted} ({str(error).rpartition('E: ')[2]}). Debian keeps the source "
            "of its latest kernels only: run `apt-get update` and upgrade the kernel, or give "
            "its source with --source."
        ) from None
    shutil.chown(folder, os.geteuid())
    return next(folder.glob("*.deb"))

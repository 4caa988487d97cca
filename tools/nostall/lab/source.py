# SPDX-License-Identifier: GPL-2.0-only
"""Getting kernel source: Debian's package, or the user's tree or tarball."""

import shutil
import tempfile
from pathlib import Path

from nostall.errors import NostallError
from nostall.files import cache_dir
from nostall.kernel import linux, manifest
from nostall.kernel.folders import nearest
from nostall.kernel.linux import fingerprint, release_in, release_of
from nostall.lab.apt import Apt, debian_12
from nostall.progress import say


def debian_tarball(series: str) -> Path:
    """Download Debian's source once. Point releases roll, so only the series is pinned."""
    package = f"linux-source-{series}"
    tarball = cache_dir() / "sources" / f"{package}.tar.xz"
    if tarball.exists():
        return tarball
    remedy = f"Download a {series} tarball from kernel.org and pass it with --source."
    if not shutil.which("apt-get"):
        raise NostallError(f"there is no apt-get to fetch {package} with. {remedy}")

    suite = manifest.load().series_named(series).suite or debian_12()
    tarball.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=tarball.parent) as scratch:
        apt = Apt(Path(scratch), tarball.with_name("download.log"), suite)
        apt.update()
        try:
            apt.extract(package, apt.work / "files")
        except NostallError as error:
            raise NostallError(
                f"{error}\nIs this Debian 12 or 13, and online? If not: {remedy}"
            ) from None
        (apt.work / "files/usr/src" / tarball.name).replace(tarball)
    return tarball


def identity(source: Path) -> str:
    """A digest that changes when the tarball, or any file in the tree, does."""
    if not source.exists():
        raise NostallError(
            f"the kernel source {source} does not exist: "
            "run `nostall kernel build`, with --source for a tree or tarball of your own"
        )
    if source.is_dir():
        release_of(source, source)  # before walking what may be a whole disk
    return fingerprint(source)


def series_for(source: Path) -> str:
    """The series whose configuration and features the lab gives to a tree or tarball."""
    return nearest(*release_in(source)[:2])


def unpack(source: Path, series: str, destination: Path) -> None:
    """Copy `source` to `destination`, which must not exist. The original is never written."""
    major, minor, _ = release_in(source)
    if (best := nearest(major, minor)) != series:
        raise NostallError(
            f"{source} is Linux {major}.{minor}, not {series}: "
            f"give the source of {series}, or use --series {best}"
        )
    say(f"Copying {source}" if source.is_dir() else f"Unpacking {source.name}")
    linux.unpack(source, destination)

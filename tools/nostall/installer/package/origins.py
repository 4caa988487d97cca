# SPDX-License-Identifier: GPL-2.0-only
"""The source and the configuration to start from: Debian's, or those that the user gave."""

from __future__ import annotations

import contextlib
import gzip
import lzma
import platform
import re
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

from nostall import paths
from nostall.errors import NostallError
from nostall.installer import packages
from nostall.kernel import kconfig, linux

MAX_CONFIG_BYTES = 4 << 20
# The kernel's limit of 64 characters, less our mark and the stamp.
_RELEASE = r"[0-9][a-z0-9.+_-]{0,40}"


class Origin(NamedTuple):
    base: str
    options: kconfig.Options
    # One of these two.
    version: str | None = None
    given: Path | None = None

    def identity(self) -> str:
        return linux.fingerprint(self.given) if self.given else str(self.version)

    def source(self, scratch: Path) -> contextlib.AbstractContextManager[Path]:
        if self.given:
            return contextlib.nullcontext(self.given)
        return packages.source(".".join(self.base.split(".")[:2]), str(self.version), scratch)


def _options(file: Path) -> kconfig.Options:
    """Also from /proc/config.gz, and from Debian's linux-config packages."""
    content = paths.read(file, MAX_CONFIG_BYTES)
    with contextlib.suppress(OSError, EOFError, zlib.error, lzma.LZMAError):
        if file.suffix in (".gz", ".xz"):
            content = (gzip if file.suffix == ".gz" else lzma).decompress(content)
    options = kconfig.parse_options(content.decode("utf-8-sig", "replace").replace("\r\n", "\n"))
    if options.get("CONFIG_X86_64") != "y":
        raise NostallError(
            f"{file} is not the whole configuration of an x86-64 kernel: "
            "give one such as /boot/config-RELEASE"
        )
    return options


def own(source: Path, config: Path) -> Origin:
    """The kernel is named after a file called config-RELEASE, or else after the source."""
    options, version = _options(config), linux.release_in(source)
    named = re.fullmatch(
        rf"config-({_RELEASE})", config.name.removesuffix(".gz").removesuffix(".xz")
    )
    # No Debian package can have an underscore in its name.
    base = named[1].replace("_", "-") if named else linux.dotted(version)
    if not re.match(rf"{version[0]}\.{version[1]}\b", base):
        raise NostallError(
            f"{source} is Linux {linux.dotted(version)}, and {config} is for {base}: give the "
            "source of that kernel, or a copy of the configuration under another name"
        )
    return Origin(base, options, given=source)


def debians(release: str | None) -> Origin:
    """That kernel need not be installed here. One of ours stands for its base."""
    if not packages.on_debian():
        raise NostallError(
            "only on Debian 12 and 13 can the kernel's source be found: give --source and --config"
        )
    base = (release or platform.release()).partition(packages.OUR_MARK)[0]
    image, config = f"linux-image-{base}", Path(f"/boot/config-{base}")
    if installed := packages.kernels().get(base):
        return Origin(base, _options(config), installed.version)
    if not re.fullmatch(rf"(?=\d+\.\d+\.\d){_RELEASE}", base) or not (
        version := packages.offered(image)
    ):
        raise NostallError(
            f"apt knows no {image}: run `apt-get update`, and give --release a name such as "
            "`uname -r` prints on the server. For another kernel, give --source and --config."
        )
    with (
        tempfile.TemporaryDirectory() as scratch,
        packages.unpacked(f"{image}={version}", Path(scratch, "image")) as files,
    ):
        return Origin(base, _options(next(files.glob(f"**/{config.name}"))), version)

# SPDX-License-Identifier: GPL-2.0-only
"""The tools and the disk space that a kernel's build takes."""

from __future__ import annotations

import platform
import re
import shutil
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.kernel.kconfig import Options
from nostall.units import show_bytes

# A program or a header, and its package on Debian.
_ALWAYS = {
    **{name: name for name in ("gcc", "make", "bc", "bison", "flex", "perl", "rsync", "cpio")},
    "openssl": "openssl",
    "depmod": "kmod",
    "xz": "xz-utils",
    "python3": "python3",
    "gelf.h": "libelf-dev",
    "openssl/evp.h": "libssl-dev",
}
_FOR_FORMAT = {
    "deb": {"dpkg-buildpackage": "dpkg-dev", "dh": "debhelper"},
    "rpm": {"rpmbuild": "rpm"},
}
_FOR_OPTION = {
    "DEBUG_INFO_BTF": {"pahole": "pahole"},
    "GENDWARFKSYMS": {"elfutils/libdw.h": "libdw-dev"},
    "KERNEL_LZ4": {"lz4": "lz4"},
    "KERNEL_LZO": {"lzop": "lzop"},
    "KERNEL_ZSTD": {"zstd": "zstd"},
    "MODULE_COMPRESS_ZSTD": {"zstd": "zstd"},
}
_SOURCE_BYTES = 3 << 30
# For each option that is on, with debug information and without. Estimates.
_OBJECT_BYTES = {True: 4 << 20, False: 1 << 19}


def _present(name: str) -> bool:
    if not name.endswith(".h"):
        return bool(process.find(name))
    try:
        process.run("gcc", "-E", "-include", name, "-")
    except NostallError:
        return False
    return True


def check_tools(options: Options, kind: str, *, signs: bool) -> None:
    if platform.machine() != "x86_64":
        raise NostallError(
            "kernel packages are for x86-64, and are built there: use such a machine"
        )
    wanted = {**_ALWAYS, **_FOR_FORMAT[kind], **({"sbsign": "sbsigntool"} if signs else {})}
    for option, tools in _FOR_OPTION.items():
        wanted |= tools if options.get(f"CONFIG_{option}") == "y" else {}
    if missing := {name: package for name, package in wanted.items() if not _present(name)}:
        raise NostallError(
            f"the build needs {', '.join(missing)}. On Debian or Ubuntu:\n"
            f"  sudo apt-get install {' '.join(missing.values())}"
        )


def check_folder(options: Options, work: Path) -> None:
    remedy = "set NOSTALL_CACHE to another folder"
    if not re.fullmatch(r"[\w/.+@-]+", str(work)):
        raise NostallError(f"the kernel cannot be built in a path such as {work}: {remedy}")
    enabled = sum(value in ("y", "m") for value in options.values())
    needed = _SOURCE_BYTES + enabled * _OBJECT_BYTES[options.get("CONFIG_DEBUG_INFO") == "y"]
    free = shutil.disk_usage(work).free
    # What an interrupted build has made counts.
    if free < needed and free + int(process.run("du", "-sB1", work).split()[0]) < needed:
        raise NostallError(
            f"the build takes about {show_bytes(needed)}, and {work} has {show_bytes(free)} free: "
            f"make room, or {remedy}"
        )

# SPDX-License-Identifier: GPL-2.0-only
"""A kernel that a distribution has installed: its headers and its own modules."""

from __future__ import annotations

import gzip
import lzma
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.kernel import kconfig


@dataclass(frozen=True)
class InstalledKernel:
    """`folder` is /lib/modules/RELEASE."""

    folder: Path

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            raise NostallError(f"there is no {self.folder}: name an installed kernel's release")
        if not (self.headers / ".config").is_file():
            raise NostallError(
                f"{self.headers} has no kernel headers: install them "
                f"(on Debian, linux-headers-{self.folder.name})"
            )

    @property
    def headers(self) -> Path:
        return self.folder / "build"

    @property
    def options(self) -> kconfig.Options:
        return kconfig.parse_options((self.headers / ".config").read_text())

    @property
    def version(self) -> tuple[int, ...]:
        """Upstream's, which a release such as 6.1.0-59-amd64 does not show."""
        text = (self.headers / "include/generated/uapi/linux/version.h").read_text()
        numbers = dict(re.findall(r"#define LINUX_VERSION_(\w+) (\d+)", text))
        return tuple(int(numbers.get(part, 0)) for part in ("MAJOR", "PATCHLEVEL", "SUBLEVEL"))

    def header(self, name: str) -> Path | None:
        places = (self.folder / tree / "include" / name for tree in ("source", "build"))
        return next((path for path in places if path.is_file()), None)

    def own_module(self, name: str) -> bytes | None:
        """The distribution's build of a module, such as drivers/md/dm-crypt. Never an update."""
        file = self.folder / "kernel" / f"{name}.ko"
        if file.is_file():
            return file.read_bytes()
        if (packed := file.with_suffix(".ko.xz")).is_file():
            return lzma.decompress(packed.read_bytes())
        if (packed := file.with_suffix(".ko.gz")).is_file():
            return gzip.decompress(packed.read_bytes())
        if (packed := file.with_suffix(".ko.zst")).is_file():
            process.require("zstd")
            return subprocess.run(["zstd", "-dc", packed], capture_output=True).stdout or None
        return None

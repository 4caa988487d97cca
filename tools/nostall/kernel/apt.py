# SPDX-License-Identifier: GPL-2.0-only
"""Downloading Debian's packages with no root, and without touching the host's apt state."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.progress import run_step


@dataclass(frozen=True)
class Apt:
    """The host's sources and keys, with lists of its own in `work`."""

    work: Path
    log: Path

    @property
    def _options(self) -> list[str]:
        return [
            f"--config-file={self.work / 'apt.conf'}",
            f"-oDir::State::Lists={self.work / 'lists'}",
            f"-oDir::Cache={self.work}",
        ]

    def update(self) -> None:
        (self.work / "lists/partial").mkdir(parents=True)
        hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
        (self.work / "apt.conf").write_text("".join(f"#clear APT::Update::{h};\n" for h in hooks))
        # One broken third-party repository fails the update, yet the download works.
        with contextlib.suppress(NostallError):
            run_step(
                "Reading Debian's package lists", "apt-get", *self._options, "update", log=self.log
            )

    def dependency(self, package: str, prefix: str) -> str:
        listing = process.run("apt-cache", *self._options, "depends", package)
        if not (found := re.search(rf"Depends: ({re.escape(prefix)}\S+)", listing)):
            raise NostallError(f"{package} depends on no {prefix}* package")
        return found[1]

    def extract(self, package: str, destination: Path) -> None:
        download = "apt-get", *self._options, "download", package
        run_step(f"Downloading {package}", *download, log=self.log, cwd=self.work)
        archive = next(self.work.glob(f"{package}_*.deb"))
        process.run("dpkg-deb", "--extract", archive, destination)

# SPDX-License-Identifier: GPL-2.0-only
"""Downloading Debian's packages with no root, and without touching the host's apt state."""

import contextlib
import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.progress import run_step

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def debian_12() -> str | None:
    """The suite with Debian 12's newest kernels. None on Debian 12, whose own sources serve."""
    is_13 = platform.freedesktop_os_release().get("VERSION_CODENAME") == "trixie"
    return "bookworm-security" if is_13 else None


def source_line(suite: str, kind: str = "deb") -> str:
    targets = process.run(
        "apt-get", "indextargets", "--no-release-info", "--format=$(RELEASE) $(REPO_URI)"
    )
    # Security updates are in an archive of their own.
    ending = "-security" if suite.endswith("-security") else ""
    if not (
        found := re.search(rf"(?m)^(?:bookworm|trixie|(?:old)*stable){ending} (\S+)$", targets)
    ):
        raise NostallError(
            f"apt's sources name no Debian mirror with {suite}: "
            "pass a kernel.org tarball with --source"
        )
    # The index of a suite that is no longer kept up has expired. Its signature still counts.
    return f"{kind} [signed-by={KEYRING} check-valid-until=no] {found[1]} {suite} main\n"


@dataclass(frozen=True)
class Apt:
    """The host's sources and keys, with lists of its own in `work`.

    With `suite`, the only source is that suite of the host's Debian mirror: its binary packages,
    or with `kind` "deb-src" its source packages.
    """

    work: Path
    log: Path
    suite: str | None = None
    kind: str = "deb"

    @property
    def _options(self) -> list[str]:
        own_sources = [
            f"-oDir::Etc::SourceList={self.work / 'sources.list'}",
            f"-oDir::Etc::SourceParts={os.devnull}",
            # Otherwise what the host has installed would count as on offer.
            f"-oDir::State::status={os.devnull}",
        ]
        return [
            f"--config-file={self.work / 'apt.conf'}",
            f"-oDir::State::Lists={self.work / 'lists'}",
            f"-oDir::Cache={self.work}",
            "-oAcquire::Languages=none",
            *(own_sources if self.suite else []),
        ]

    def update(self) -> None:
        (self.work / "lists/partial").mkdir(parents=True)
        hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
        (self.work / "apt.conf").write_text("".join(f"#clear APT::Update::{h};\n" for h in hooks))
        if self.suite:
            (self.work / "sources.list").write_text(source_line(self.suite, self.kind))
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

    def candidates(self, pattern: str) -> dict[str, str]:
        """The newest version of each package on offer whose name matches."""
        query = "apt-cache", *self._options
        if not (found := process.run(*query, "search", "--names-only", pattern)):
            return {}
        names = [line.split()[0] for line in found.splitlines()]
        policy = process.run(*query, "policy", *names)
        return dict(re.findall(r"(?m)^(\S+):\n.*\n  Candidate: (\d\S*)$", policy))

    def download(self, package: str) -> Path:
        download = "apt-get", *self._options, "download", package
        run_step(f"Downloading {package}", *download, log=self.log, cwd=self.work)
        return next(self.work.glob(f"{package}_*.deb"))

    def extract(self, package: str, destination: Path) -> None:
        archive = self.download(package)
        process.run("dpkg-deb", "--extract", archive, destination)
        archive.unlink()

    def source(self, package: str) -> Path:
        """The tree of a source package, with Debian's patches applied."""
        download = "apt-get", *self._options, "source", package
        run_step(f"Downloading the source of {package}", *download, log=self.log, cwd=self.work)
        return next(path for path in self.work.glob(f"{package}-*") if path.is_dir())

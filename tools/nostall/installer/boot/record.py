# SPDX-License-Identifier: GPL-2.0-only
"""What an installed package says of its kernel, where its files go, and whether it is behind."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import NamedTuple

from nostall.errors import refuse_newer_format
from nostall.installer import initramfs, packages

FORMAT_VERSION = 1
HOME = Path("/usr/lib/nostall-kernel")


class Kernel(NamedTuple):
    base: str
    # When its build began. No two builds share a release, so none replaces a kernel that works.
    stamp: str
    # That of Debian's package. None for a source that the user gave.
    base_version: str | None
    features: list[str]

    @property
    def release(self) -> str:
        return f"{self.base}{packages.OUR_MARK}{self.stamp}"

    @property
    def name(self) -> str:
        """Fit for GRUB, systemd and run-parts."""
        return f"nostall-{self.stamp}"

    @property
    def home(self) -> Path:
        return HOME / self.release

    @property
    def program(self) -> Path:
        return self.home / "boot"

    @property
    def record(self) -> Path:
        return self.home / "kernel.json"

    @property
    def shipped_image(self) -> Path:
        return self.home / "vmlinuz"

    @property
    def signer(self) -> Path:
        """The certificate of the shipped image, if that is signed."""
        return self.home / "signer.der"

    @property
    def baseline(self) -> Path:
        """For a kernel with no `base_version`: the distribution's, when ours was installed."""
        return self.home / "baseline"

    @property
    def held(self) -> Path:
        return initramfs.BOOT / self.name

    @property
    def image(self) -> Path:
        return initramfs.BOOT / f"vmlinuz-{self.release}"

    @property
    def confirmed(self) -> bool:
        return self.image.exists()

    def as_json(self) -> bytes:
        record = {"format_version": FORMAT_VERSION, **self._asdict()}
        return f"{json.dumps(record, indent=2)}\n".encode()


def read(file: Path) -> Kernel:
    record = json.loads(file.read_bytes())
    refuse_newer_format(file, record["format_version"], FORMAT_VERSION)
    return Kernel(*(record[field] for field in Kernel._fields))


def installed() -> list[Kernel]:
    """Oldest first."""
    return sorted(map(read, HOME.glob("*/kernel.json")), key=lambda kernel: kernel.stamp)


class Lag(NamedTuple):
    kernel: Kernel
    newer: str

    @property
    def text(self) -> str:
        return (
            f"The patched Linux {self.kernel.release} is behind the distribution's {self.newer}, "
            "and lacks its security fixes."
        )

    @property
    def arguments(self) -> list[str]:
        """Of the nostall command that rebuilds it."""
        origin = ["--release", self.newer]
        if not self.kernel.base_version:
            origin = ["--source", "TREE", "--config", f"/boot/config-{self.newer}"]
        only = [word for name in self.kernel.features for word in ("--only", name)]
        return ["kernel", "package", *origin, *only]

    def __str__(self) -> str:
        return f"{self.text} To rebuild it:\n  {shlex.join(['nostall', *self.arguments])}"


def lag_of(kernel: Kernel) -> Lag | None:
    """By version, as Debian can fix a kernel and keep its release's name."""
    age, baseline = packages.by_age, kernel.base_version
    if not baseline and kernel.baseline.exists():
        baseline = kernel.baseline.read_text()
    newer = [
        (age(package.version), _flavour(release) == _flavour(kernel.base), release)
        for release, package in packages.kernels().items()
        if (baseline and age(package.version) > age(baseline))
        or (not kernel.base_version and age(release) > age(kernel.release))
    ]
    return Lag(kernel, max(newer)[-1]) if newer else None


def _flavour(release: str) -> list[str]:
    return [word for word in release.split("-") if word[:1].isalpha()]


class Standing(NamedTuple):
    kernel: Kernel
    lag: Lag | None


def standing() -> Standing | None:
    """Of the latest kernel that is not behind, or else of the latest: a rebuild ends the matter."""
    found = [Standing(kernel, lag_of(kernel)) for kernel in reversed(installed())]
    return min(found, key=lambda each: bool(each.lag), default=None)

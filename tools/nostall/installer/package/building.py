# SPDX-License-Identifier: GPL-2.0-only
"""The steps of a build, in a folder where an interrupted one goes on."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import locks, paths
from nostall.errors import NostallError
from nostall.files import cache_dir, write_atomically, write_if_changed
from nostall.installer import signing
from nostall.installer.boot.record import Kernel
from nostall.installer.package import configuring, deb, needs, rpm
from nostall.installer.package.origins import Origin
from nostall.kernel import kconfig, linux, manifest, patching
from nostall.kernel.folders import SUBSYSTEMS
from nostall.progress import run_step, say

_STAMP = "%Y%m%d%H%M%S"
_IMAGE = "arch/x86/boot/bzImage"
# The caller's own would send the build elsewhere.
_UNSET = (
    "MAKEFLAGS",
    "KBUILD_OUTPUT",
    "ARCH",
    "CROSS_COMPILE",
    "KCONFIG_CONFIG",
    "KDEB_SOURCENAME",
)


class Build(NamedTuple):
    work: Path
    kernel: Kernel
    kind: str
    key: signing.Key | None

    @property
    def tree(self) -> Path:
        return self.work / "linux"

    @property
    def key_signs_modules(self) -> bool:
        """Before 5.13, the kernel's build would need a copy of the key."""
        rules = (self.tree / "scripts/Makefile.modinst").read_text()
        return bool(self.key) and "$(sig-key)" in rules

    def make(self, title: str, *words: str, env: Mapping[str, str] | None = None) -> None:
        """With a fixed number and date, packaging does not link the kernel again."""
        date = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.strptime(self.kernel.stamp, _STAMP))
        run_step(
            title,
            *("env", *(f"--unset={name}" for name in _UNSET)),
            *("make", f"--jobs={len(os.sched_getaffinity(0))}"),
            *(f"KERNELRELEASE={self.kernel.release}", *words),
            log=self.work / "build.log",
            cwd=self.tree,
            env={"KBUILD_BUILD_VERSION": "1", "KBUILD_BUILD_TIMESTAMP": date, **(env or {})},
        )

    def configure(self, origin: Origin) -> None:
        release = self.kernel.release
        edits = configuring.edits(origin.options, self.tree, release, self.key_signs_modules)
        wanted = dict(origin.options)
        for options in edits.values():
            wanted |= options
        if self.key:
            write_if_changed(self.tree / configuring.OWNERS_CERTIFICATE, self.key.pem)
        (config := self.tree / ".config").write_text(kconfig.format_options(wanted))
        self.make("Configuring", "olddefconfig")
        found = configuring.changes(
            origin.options, kconfig.parse_options(config.read_text()), edits
        )
        say(configuring.show(found))
        configuring.check(found, debians=not origin.given)

    def _signed(self) -> tuple[list[str], bytes | None]:
        """Make's words for the owner's key, which is never copied, and the image's certificate."""
        if not self.key:
            return [], None
        words = [f"sig-key={self.key.private}"] if self.key_signs_modules else []
        if (
            not self.key.signs_kernels
            or "CONFIG_EFI_STUB=y" not in (self.tree / ".config").read_text()
        ):
            return words, None
        image = signing.signed_image((self.tree / _IMAGE).read_bytes(), self.key)
        write_atomically(self.tree / f"{_IMAGE}.signed", image)
        return [*words, f"KBUILD_IMAGE={_IMAGE}.signed"], self.key.der

    def _packages(self) -> list[Path]:
        self.make(f"Compiling Linux {self.kernel.release}, in {self.work}", "all")
        words, signer = self._signed()
        (self.tree / ".version").unlink(missing_ok=True)
        words += ["INSTALL_MOD_STRIP=1", f"bin{self.kind}-pkg"]
        if self.kind == "rpm":
            self.make("Packaging", *words, env=rpm.settings(self.tree))
            return rpm.finished(self.tree)
        self.make("Packaging", *words, env=deb.settings(self.kernel))
        return deb.finished(self.tree, self.kernel, signer)

    def carry_out(self, out: Path) -> list[Path]:
        paths.check_writable(out / f"linux.{self.kind}")
        started = time.monotonic()
        _drop_packages(self.work)
        try:
            made = self._packages()
        finally:
            # Whoever has this key can load modules into the kernel.
            (self.tree / configuring.ONE_TIME_KEY).unlink(missing_ok=True)
        for file in made:
            paths.write(out / file.name, file.read_bytes())
        _drop_packages(self.work)
        (self.work / "stamp").unlink()
        minutes = (time.monotonic() - started) / 60
        say(f"That took {minutes:.0f} min. {self.work} only speeds up a rebuild, and can go.")
        return [out / file.name for file in made]


def _drop_packages(work: Path) -> None:
    for pattern in ("*.deb", "*.buildinfo", "*.changes", "*/*.rpm"):
        for file in work.glob(pattern):
            file.unlink()


def _drop_finished_builds(beside: Path) -> None:
    """Each takes gigabytes, and each security upgrade brings another."""
    for other in beside.parent.iterdir():
        with contextlib.suppress(NostallError), locks.held(other, _refuse_a_second):
            if other != beside and (other / "inputs").exists() and not (other / "stamp").exists():
                shutil.rmtree(other)


def _refuse_a_second() -> None:
    raise NostallError("this kernel is being built already: wait for that, or end it")


def _patched_tree(work: Path, origin: Origin, features: Sequence[str]) -> None:
    """Kept while the source and the patches are the same."""
    tree, inputs = work / "linux", work / "inputs"
    facts = origin.identity(), [manifest.digest(name) for name in features]
    digest = hashlib.sha256(ascii(facts).encode()).hexdigest().encode()
    if not inputs.exists() or inputs.read_bytes() != digest:
        for file in (inputs, work / "stamp"):
            file.unlink(missing_ok=True)
        shutil.rmtree(tree, ignore_errors=True)
        with origin.source(work / "download") as source:
            say(f"Unpacking {source}")
            linux.unpack(source, tree)
        configuring.rescue_certificates(origin.options, tree)
        patching.carry_out(patching.plan(tree, features, reverse=False))
        os.sync()
        write_atomically(inputs, digest)
    say("\n".join(patching.testing_notes(patching.plan(tree, features, reverse=False))))


def _owners_key(origin: Origin, chosen: signing.Key | None) -> signing.Key | None:
    key = chosen or signing.dkms_key(origin.base)
    return key if chosen or key.exists else None


@contextlib.contextmanager
def prepared(
    origin: Origin, features: Sequence[str], kind: str, chosen: signing.Key | None
) -> Iterator[Build]:
    """Checked, patched and configured."""
    os.umask(0o022)
    key = _owners_key(origin, chosen)
    needs.check_tools(origin.options, kind, signs=bool(key))
    if key:
        signing.check_pair(key)
    (work := cache_dir() / "packages" / origin.base).mkdir(0o700, parents=True, exist_ok=True)
    with locks.held(work, _refuse_a_second, inherited=True):
        _drop_finished_builds(work)
        needs.check_folder(origin.options, work)
        _patched_tree(work, origin, features)
        if not (stamp := work / "stamp").exists():
            write_atomically(stamp, time.strftime(_STAMP, time.gmtime()).encode())
        only = [] if tuple(features) == SUBSYSTEMS else list(features)
        build = Build(work, Kernel(origin.base, stamp.read_text(), origin.version, only), kind, key)
        if kind == "rpm":
            rpm.edit_spec(build.tree)
        build.configure(origin)
        say(_signatures(build))
        yield build


def _signatures(build: Build) -> str:
    key, modules = build.key, "a key that is made for this build alone"
    image = "the server's key, when it is installed" if build.kind == "deb" else "nothing"
    if key:
        modules = key.private if build.key_signs_modules else modules
        image = key.private if key.signs_kernels else image
    return f"The modules are signed with {modules}, and the image with {image}."


def next_step(kind: str, files: Sequence[Path]) -> str:
    if kind == "rpm":
        return rpm.NOTICE
    install = shlex.join(["sudo", "apt-get", "install", *map(str, files)])
    return f"On the server, where the next boot then tries it once:\n  {install}"

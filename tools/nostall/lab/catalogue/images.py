# SPDX-License-Identifier: GPL-2.0-only
"""Debian's kernel images, cut down to the modules that have sysctls."""

import json
import lzma
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.lab.apt import Apt
from nostall.lab.debian import BOOT_MODULES

_REGISTERS = re.compile(rb"register_(?:net_)?sysctl(?:_sz|_table|_paths)?\0")
# Most of a package. Their source registers no sysctl, and no module that does needs them.
_SKIPPED = re.compile(
    r"/kernel/(sound|drivers/(hwmon|iio|staging|comedi|media/(?!cec|rc/rc-core)"
    r"|gpu/drm/(amd|nouveau|radeon)|net/(ethernet|wireless|usb|can|dsa)|scsi/\w+/"
    r"|infiniband/hw|input|hid|usb/(serial|gadget|storage)))"
)


@dataclass(frozen=True)
class Module:
    content: bytes
    needs: tuple[str, ...]
    aliases: tuple[str, ...]

    @property
    def has_keys(self) -> bool:
        return bool(_REGISTERS.search(self.content))


def offered(apt: Apt, series: str) -> tuple[str, str]:
    """The newest image of a series: its package, and its upstream release."""
    found = apt.candidates(rf"^linux-image-{re.escape(series)}\.[0-9]+(-[0-9]+|\+deb[0-9]+)-amd64$")
    if not found:
        raise NostallError(f"{apt.suite} offers no image of Linux {series}: choose another suite")
    package = max(found, key=lambda name: [*map(int, re.findall(r"\d+", found[name]))])
    return package, found[package].partition("-")[0]


def unpack(apt: Apt, package: str, folder: Path) -> None:
    """Make `folder` as a finished build is, with `modules.json` too. It appears whole."""
    name = package.removeprefix("linux-image-")
    # From 6.19, the image and then the modules have packages of their own.
    parts = apt.candidates(rf"^linux-(binary|modules)-{re.escape(name)}$")
    modules: dict[str, Module] = {}
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (made := Path(scratch, "made")).mkdir()
        for path, content in (file for each in (package, *parts) for file in _files(apt, each)):
            if "/vmlinuz" in path:
                (made / "bzImage").write_bytes(content)
            else:
                code = lzma.decompress(content) if path.endswith(".xz") else content
                modules[_plain(Path(path).name.partition(".")[0])] = _module(code)

        modules = _with_aliases_resolved(modules)
        with_keys = sorted(name for name, module in modules.items() if module.has_keys)
        at_boot = _load_order(BOOT_MODULES, modules)
        later = [name for name in _load_order(with_keys, modules) if name not in at_boot]
        for place, order in (("boot-modules", at_boot), ("lib/modules", later)):
            (made / place).mkdir(parents=True)
            for number, each in enumerate(order):
                (made / place / f"{number:03}-{each}.ko").write_bytes(modules[each].content)
        (made / "modules.json").write_text(json.dumps(_brought_by(with_keys, modules)))
        made.rename(folder)


def _files(apt: Apt, package: str) -> Iterator[tuple[str, bytes]]:
    archive = apt.download(package)
    process.require("dpkg-deb")
    with (
        subprocess.Popen(["dpkg-deb", "--fsys-tarfile", archive], stdout=subprocess.PIPE) as dpkg,
        tarfile.open(fileobj=dpkg.stdout, mode="r|", bufsize=1 << 16) as files,
    ):
        for entry in files:
            wanted = re.search(r"/vmlinuz[^/]*$|\.ko(\.xz)?$", entry.name) and entry.isfile()
            if wanted and not _SKIPPED.search(entry.name) and (file := files.extractfile(entry)):
                yield entry.name, file.read()
    if dpkg.returncode:
        raise NostallError(f"dpkg-deb could not unpack {package}: run this again")
    archive.unlink()


def _plain(name: str) -> str:
    return name.replace("-", "_")


def _module(content: bytes) -> Module:
    def words(field: bytes) -> list[str]:
        found = re.findall(field + rb"=([ -~]*)\0", content)
        return [_plain(word) for value in found for word in re.split(r"[, ]", value.decode())]

    # Nobody lists a device's alias by hand, and those hold a colon.
    aliases = tuple(alias for alias in words(b"alias") if re.fullmatch(r"\w+", alias))
    return Module(content, (*words(b"softdep"), *words(b"depends")), aliases)


def _with_aliases_resolved(modules: Mapping[str, Module]) -> dict[str, Module]:
    """A soft dependency can name an alias, as libcrc32c's does."""
    owners: dict[str, list[str]] = {}
    for name, module in modules.items():
        for alias in module.aliases:
            owners.setdefault(alias, []).append(name)
    return {
        name: replace(each, needs=tuple(n for need in each.needs for n in owners.get(need, [need])))
        for name, each in modules.items()
    }


def _load_order(wanted: Iterable[str], modules: Mapping[str, Module]) -> list[str]:
    """Each after those that it needs. What is built in is left out."""
    order, seen = [], set()

    def add(name: str) -> None:
        if name in modules and name not in seen:
            seen.add(name)
            for needed in modules[name].needs:
                add(needed)
            order.append(name)

    for name in wanted:
        add(name)
    return order


def _brought_by(with_keys: Iterable[str], modules: Mapping[str, Module]) -> dict[str, list[str]]:
    """For each module with keys, every name that makes modprobe load it."""
    found: dict[str, list[str]] = {name: [] for name in with_keys}
    for name, module in modules.items():
        for loaded in found.keys() & _load_order([name], modules):
            found[loaded] += [name, *module.aliases]
    return found

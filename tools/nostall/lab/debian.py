# SPDX-License-Identifier: GPL-2.0-only
"""Debian 12's own kernel images, unpacked for the lab's guest."""

import lzma
import shutil
import tempfile
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.lab.apt import Apt, debian_12

# What follows linux-image and linux-headers in the name of each series' metapackage.
SERIES = {"6.1": "-amd64", "6.12": "-6.12-amd64"}
# The guest needs these before it can see the host's files.
BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay", "configfs")
# Most of the package, and of depmod's time, is for hardware that the guest lacks.
UNUSED = (
    "sound",
    *(f"drivers/{name}" for name in ("gpu", "iio", "infiniband", "media", "scsi", "staging")),
    *(f"drivers/{name}" for name in ("net/ethernet", "net/wireless", "usb")),
)


def check_series(series: str) -> None:
    if series not in SERIES:
        raise NostallError(f"Debian 12 has no kernel {series!r}: choose {' or '.join(SERIES)}")


def unpack(series: str, folder: Path, log: Path) -> None:
    """Make `folder` as a finished build is, with `boot-modules` too. It appears whole."""
    process.require("apt-get", "depmod", "modprobe")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        apt = Apt(Path(scratch), log, debian_12())
        files, made = Path(scratch, "files"), Path(scratch, "made")
        apt.update()
        try:
            image = apt.dependency(f"linux-image{SERIES[series]}", "linux-image-")
            headers = apt.dependency(f"linux-headers{SERIES[series]}", "linux-headers-")
            common = apt.dependency(headers, "linux-headers-")
            kbuild = apt.dependency(headers, "linux-kbuild-")
            for package in (image, headers, common, kbuild):
                apt.extract(package, files)
        except NostallError as error:
            raise NostallError(f"{error}\nThis flavour needs Debian 12 or 13, online.") from None

        release = image.removeprefix("linux-image-")
        modules = made / "lib/modules" / release
        modules.parent.mkdir(parents=True)
        next(files.glob(f"**/lib/modules/{release}/kernel")).parent.rename(modules)
        (files / f"boot/vmlinuz-{release}").rename(made / "bzImage")
        # bcc and external modules compile against these.
        (made / "usr/lib").mkdir(parents=True)
        (files / "usr/src").rename(made / "usr/src")
        (files / "usr/lib" / kbuild).rename(made / "usr/lib" / kbuild)
        makefile = made / "usr/src" / headers / "Makefile"
        makefile.write_text(makefile.read_text().replace("/usr/src/", f"{folder}/usr/src/"))
        for link, package in (("build", headers), ("source", common)):
            (modules / link).unlink(missing_ok=True)
            (modules / link).symlink_to(folder / "usr/src" / package)
        for name in UNUSED:
            shutil.rmtree(modules / "kernel" / name, ignore_errors=True)
        process.run("depmod", f"--basedir={made}", release)
        _copy_boot_modules(made, release)
        made.rename(folder)


def _copy_boot_modules(kernel: Path, release: str) -> None:
    """Numbered in the order in which they load."""
    plan = process.run(
        *("modprobe", "--show-depends", "--config=/dev/null", f"--dirname={kernel}"),
        *(f"--set-version={release}", "--all", *BOOT_MODULES),
    )
    files = (Path(line.split()[1]) for line in plan.splitlines() if line.startswith("insmod "))
    (kernel / "boot-modules").mkdir()
    for number, file in enumerate(dict.fromkeys(files)):
        content = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
        (kernel / f"boot-modules/{number:02}-{file.name.removesuffix('.xz')}").write_bytes(content)

# SPDX-License-Identifier: GPL-2.0-only
"""Giving bindeb-pkg's packages the trial boot, and what DKMS needs."""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from nostall import process, resources
from nostall.installer import program
from nostall.installer.boot.record import Kernel

_DEPENDS = "kmod, python3 (>= 3.9), initramfs-tools | linux-initramfs-tool"
_UNITS = "usr/lib/systemd/system"


def settings(kernel: Kernel) -> dict[str, str]:
    """For bindeb-pkg. We have checked the tools, and compress the packages when we repack them."""
    version = (kernel.base_version or kernel.base).replace("-", ".")
    return {
        "KDEB_PKGVERSION": f"{version}+nostall.{kernel.stamp}-1",
        "KDEB_COMPRESS": "none",
        "DPKG_FLAGS": "--no-check-builddeps",
        "DEB_BUILD_PROFILES": "pkg.linux-upstream.nokerneldbg",
    }


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    file.chmod(0o755 if content.startswith(b"#!") else 0o644)


def _filled(name: str, kernel: Kernel) -> bytes:
    text = resources.text("nostall.installer.boot", f"files/{name}")
    return re.sub(r"@([A-Z]+)@", lambda word: str(getattr(kernel, word[1].lower())), text).encode()


def _add_trial(root: Path, kernel: Kernel, signer: bytes | None) -> None:
    def inside(path: Path) -> Path:
        return root / path.relative_to("/")

    unit = f"{kernel.name}.service"
    for place, name in {
        "DEBIAN/postinst": "postinst.sh",
        "DEBIAN/prerm": "prerm.sh",
        "DEBIAN/postrm": "postrm.sh",
        # After the other entries, whose numbers GRUB_DEFAULT may name.
        f"etc/grub.d/99_{kernel.name}": "grub-menu.sh",
        # After zz-update-grub.
        f"etc/kernel/postinst.d/zzz-{kernel.name}": "kernel-hook.sh",
        f"{_UNITS}/{unit}": "confirm.service",
    }.items():
        _write(root / place, _filled(name, kernel))
    (wants := root / _UNITS / "multi-user.target.wants").mkdir()
    (wants / unit).symlink_to(f"../{unit}")
    _write(inside(kernel.program), program.archive("nostall.installer.boot.steps", patches=False))
    _write(inside(kernel.record), kernel.as_json())
    if signer:
        _write(inside(kernel.signer), signer)
    inside(kernel.image).rename(inside(kernel.shipped_image))
    with (root / "DEBIAN/control").open("a") as control:
        control.write(f"Depends: {_DEPENDS}\nRecommends: sbsigntool\n")


def _complete_headers(root: Path, kernel: Kernel, config: bytes) -> None:
    """DKMS signs nothing without .config, and before 6.3 the release on file is not ours."""
    headers = root / f"usr/src/linux-headers-{kernel.release}"
    _write(headers / ".config", config)
    _write(headers / "include/config/kernel.release", f"{kernel.release}\n".encode())
    _write(root / "DEBIAN/postinst", _filled("headers-postinst.sh", kernel))


def _repack(package: Path, edit: Callable[[Path], None]) -> Path:
    with tempfile.TemporaryDirectory(dir=package.parent) as scratch:
        root = Path(scratch, "files")
        process.run("dpkg-deb", "--raw-extract", package, root)
        edit(root)
        files = (
            each for each in sorted(root.rglob("*")) if each.is_file() and not each.is_symlink()
        )
        sums = (
            f"{hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest()}  "
            f"{file.relative_to(root)}\n"
            for file in files
            if file.parent != root / "DEBIAN"
        )
        _write(root / "DEBIAN/md5sums", "".join(sums).encode())
        process.run("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, package)
    return package


def finished(tree: Path, kernel: Kernel, signer: bytes | None) -> list[Path]:
    """Not linux-libc-dev, which would replace the distribution's."""
    image, headers = (
        next(tree.parent.glob(f"linux-{part}-{kernel.release}_*.deb"))
        for part in ("image", "headers")
    )
    config = (tree / ".config").read_bytes()
    return [
        _repack(image, lambda root: _add_trial(root, kernel, signer)),
        _repack(headers, lambda root: _complete_headers(root, kernel, config)),
    ]

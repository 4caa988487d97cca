# SPDX-License-Identifier: GPL-2.0-only
"""DKMS's signing key, and whether this kernel would accept it."""

from __future__ import annotations

import contextlib
import shlex
import tempfile
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.errors import NostallError
from nostall.kernel.installed import InstalledKernel

SYS = Path("/sys")
# Debian's kernels accept a module that a key in either list has signed.
_ENROLLED = ("firmware/efi/mok-variables/MokListRT", "firmware/efi/efivars/db-*")
# DKMS's settings are bash, and can depend on the kernel.
_READ_SETTINGS = """
kernelver=$0 mok_signing_key= mok_certificate=
for file in /etc/dkms/framework.conf /etc/dkms/framework.conf.d/*.conf; do
    [ ! -e "$file" ] || . "$file" >/dev/null
done
echo "${mok_signing_key:-/var/lib/dkms/mok.key}"
echo "${mok_certificate:-/var/lib/dkms/mok.pub}"
"""


class Key(NamedTuple):
    private: str  # a file, or a pkcs11: URI
    certificate: Path

    @property
    def exists(self) -> bool:
        in_token = self.private.startswith("pkcs11:")
        return self.certificate.is_file() and (in_token or Path(self.private).is_file())

    @property
    def enrolled(self) -> bool:
        certificate = self.certificate.read_bytes() if self.exists else b""
        lists = (file.read_bytes() for pattern in _ENROLLED for file in SYS.glob(pattern))
        return bool(certificate) and any(certificate in each for each in lists)


def dkms_key(release: str) -> Key:
    private, certificate = process.run("bash", "-c", _READ_SETTINGS, release).splitlines()
    return Key(private, Path(certificate))


def enforced() -> bool:
    for name, sign in (
        ("kernel/security/lockdown", "[integrity]"),
        ("kernel/security/lockdown", "[confidentiality]"),
        ("module/module/parameters/sig_enforce", "Y"),
    ):
        with contextlib.suppress(FileNotFoundError):
            if sign in (SYS / name).read_text():
                return True
    return False


def enrolment(key: Key) -> list[str]:
    """Commands. A new key is the one that DKMS would make, so it signs DKMS's modules too."""
    steps = []
    if missing := [name for name in ("openssl", "mokutil") if not process.find(name)]:
        steps.append(["apt-get", "install", *missing])
    if not key.exists:
        steps.append(["mkdir", "-p", *sorted({str(Path(file).parent) for file in key})])
        make = shlex.split(
            "openssl req -new -x509 -nodes -days 36500 -newkey rsa:2048 -outform DER"
        )
        files = ["-keyout", key.private, "-out", str(key.certificate)]
        steps.append([*make, "-subj", "/CN=DKMS module signing key", *files])
    steps.append(["mokutil", "--import", str(key.certificate)])
    return [shlex.join(step) for step in steps]


def usable_key(release: str) -> Key | None:
    """None if there is no key, and the kernel needs none."""
    key = dkms_key(release)
    if enforced() and not key.enrolled:
        raise NostallError(
            "this kernel loads only signed modules, as under Secure Boot, and DKMS's key is not "
            "enrolled. Run these as root, and choose a password:\n"
            + "".join(f"  {step}\n" for step in enrolment(key))
            + 'Reboot, and at the console choose "Enroll MOK" and give that password.'
        )
    return key if key.exists else None


def signed(module: bytes, key: Key, kernel: InstalledKernel) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "dm-crypt.ko")).write_bytes(module)
        process.run(kernel.headers / "scripts/sign-file", "sha256", *key, file)
        return file.read_bytes()

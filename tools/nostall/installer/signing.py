# SPDX-License-Identifier: GPL-2.0-only
"""The machine owner's key: finding it, whether this host accepts it, and signing with it."""

from __future__ import annotations

import base64
import contextlib
import os
import shlex
import ssl
import tempfile
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.errors import NostallError
from nostall.kernel.installed import InstalledKernel

SYS = Path("/sys")
# Debian's kernels accept a module that a key in either list has signed.
_ENROLLED = ("firmware/efi/mok-variables/MokListRT", "firmware/efi/efivars/db-*")
_REVOKED = ("firmware/efi/mok-variables/MokListXRT", "firmware/efi/efivars/dbx-*")
# shim and GRUB refuse a kernel whose certificate has this purpose: 1.3.6.1.4.1.2312.16.1.2.
_MODULES_ONLY = bytes.fromhex("060a2b060104019208100102")
# DKMS's settings are bash, and can depend on the kernel.
_READ_SETTINGS = """
kernelver=$0 mok_signing_key= mok_certificate=
for file in /etc/dkms/framework.conf /etc/dkms/framework.conf.d/*.conf; do
    [ ! -e "$file" ] || . "$file" >/dev/null
done
ubuntus=/var/lib/shim-signed/mok/MOK
[ -e $ubuntus.der ] && set -- $ubuntus.{priv,der} || set -- /var/lib/dkms/mok.{key,pub}
echo "${mok_signing_key:-$1}"
echo "${mok_certificate:-$2}"
"""


class Key(NamedTuple):
    private: str  # a file, or a pkcs11: URI
    certificate: Path

    @property
    def in_token(self) -> bool:
        return self.private.startswith("pkcs11:")

    @property
    def exists(self) -> bool:
        """And we may read it."""
        files = [self.certificate] if self.in_token else self
        return all(os.access(file, os.R_OK) for file in files)

    @property
    def der(self) -> bytes:
        content = self.certificate.read_bytes()
        _, begin, rest = content.partition(ssl.PEM_HEADER.encode())
        return base64.b64decode(rest.partition(b"-----")[0]) if begin else content

    @property
    def pem(self) -> bytes:
        return ssl.DER_cert_to_PEM_cert(self.der).encode()

    @property
    def enrolled(self) -> bool:
        return self.exists and vouched_for(self.der)

    @property
    def signs_kernels(self) -> bool:
        return self.exists and _MODULES_ONLY not in self.der


def _efi(*patterns: str) -> list[bytes]:
    return [file.read_bytes() for pattern in patterns for file in SYS.glob(pattern)]


def vouched_for(certificate: bytes) -> bool:
    """By the firmware or by shim."""
    enrolled, revoked = (
        any(certificate in each for each in _efi(*lists)) for lists in (_ENROLLED, _REVOKED)
    )
    return bool(certificate) and enrolled and not revoked


def secure_boot() -> bool:
    """On UEFI with its variables out of sight, it is taken to be on."""
    if not any(SYS.glob("firmware/efi/efivars/*")):
        return (SYS / "firmware/efi").exists()
    return any(each.endswith(b"\1") for each in _efi("firmware/efi/efivars/SecureBoot-*"))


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


def enrolment(key: Key) -> str:
    """Advice. A new key is the one that DKMS would make, so it signs DKMS's modules too."""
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
    return (
        "Run these as root, and choose a password:\n"
        + "".join(f"  {shlex.join(step)}\n" for step in steps)
        + 'Reboot, and at the console choose "Enroll MOK" and give that password.'
    )


def usable_key(release: str) -> Key | None:
    """None if there is no key, and the kernel needs none."""
    key = dkms_key(release)
    if enforced() and not key.enrolled:
        raise NostallError(
            "this kernel loads only signed modules, as under Secure Boot, and DKMS's key is not "
            f"enrolled. {enrolment(key)}"
        )
    return key if key.exists else None


def signed_module(module: bytes, key: Key, kernel: InstalledKernel) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "dm-crypt.ko")).write_bytes(module)
        process.run(kernel.headers / "scripts/sign-file", "sha256", *key, file)
        return file.read_bytes()


def signed_image(image: bytes, key: Key) -> bytes:
    """With this signature alone: an old shim looks no further than the first."""
    if not process.find("sbsign"):
        raise NostallError("signing a kernel takes sbsign:\n  apt-get install sbsigntool")
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "vmlinuz")).write_bytes(image)
        (certificate := Path(scratch, "certificate")).write_bytes(key.pem)
        if "signature 1" in process.run("sbverify", "--list", file):
            process.run("sbattach", "--remove", file)
        engine = ["--engine", "pkcs11"] if key.in_token else []
        process.run("sbsign", *engine, "--key", key.private, "--cert", certificate, file)
        return file.with_suffix(".signed").read_bytes()


def check_pair(key: Key) -> None:
    """Before a long build."""
    if key.in_token:
        return
    try:
        mine = process.run("openssl", "pkey", "-pubout", "-passin", "pass:", "-in", key.private)
        certified = process.run("openssl", "x509", "-noout", "-pubkey", stdin=key.pem.decode())
    except (process.CommandError, ValueError):
        raise NostallError(
            f"{key.private} and {key.certificate} are not a private key in PEM with no passphrase "
            "and a certificate: name those with --key and --certificate"
        ) from None
    if mine != certified:
        raise NostallError(f"{key.certificate} is not the certificate of {key.private}: name that")

# SPDX-License-Identifier: GPL-2.0-only
"""Scratch RAM disks, and throwaway LUKS2 volumes on them."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall_bench.crypt.settings import CryptSettings


@contextlib.contextmanager
def ram_disks(count: int, mib: int) -> Iterator[list[Path]]:
    # RAM disks that we did not make may hold somebody's data.
    if Path("/sys/module/brd").exists() or Path("/sys/block/ram0").exists():
        raise NostallError(
            "this machine has RAM disks already: if nothing needs them, `rmmod brd`; or use --vm"
        )
    process.run("modprobe", "brd", f"rd_nr={count}", f"rd_size={mib * 1024}")
    try:
        yield [Path(f"/dev/ram{number}") for number in range(count)]
    finally:
        process.run("rmmod", "brd")


@contextlib.contextmanager
def luks_volume(disk: Path, settings: CryptSettings, *open_flags: str) -> Iterator[str]:
    """Format `disk`, open it with a key that `dmsetup table` can show, and yield its name."""
    name = f"nostall-{os.getpid()}-{disk.name}"
    passphrase = secrets.token_hex()
    process.run(
        *("cryptsetup", "luksFormat", "--batch-mode", "--type=luks2", "--key-file=-"),
        *(f"--cipher={settings.cipher}", f"--key-size={settings.key_bits}"),
        f"--sector-size={settings.sector_bytes}",
        # The passphrase is random and soon forgotten: a slow hash and a large header add nothing.
        *("--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000", "--luks2-keyslots-size=1M"),
        disk,
        stdin=passphrase,
    )
    process.run(
        *("cryptsetup", "open", "--key-file=-", "--disable-keyring", *open_flags),
        disk,
        name,
        stdin=passphrase,
    )
    try:
        yield name
    finally:
        # cryptsetup cannot close a table with an option that it does not know.
        process.run("dmsetup", "remove", "--retry", name)

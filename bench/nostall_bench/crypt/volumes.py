# SPDX-License-Identifier: GPL-2.0-only
"""Throwaway volumes, one for each variant, all over the same blocks with the same key."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from nostall import process
from nostall.crypt import mapper
from nostall.crypt.table import XTSPROXY_CIPHER, CryptTable
from nostall_bench.crypt.settings import OURS, VARIANTS
from nostall_bench.run import leftovers

CIPHER = "aes-xts-plain64"
KEY_BITS = 512


@dataclass(frozen=True)
class Target:
    variant: str
    device: Path
    volume: str | None = None


class UnsupportedError(Exception):
    """This kernel cannot run a variant."""


def luks_table(disk: Path, mib: int, sector_bytes: int) -> CryptTable:
    """What cryptsetup loads for a new LUKS2 volume. Its header is detached, and not on `disk`."""
    name, passphrase = f"nostall-{os.getpid()}-luks", secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        luks = ("cryptsetup", f"--header={folder}/header", "--key-file=-")
        process.run(
            *(*luks, "luksFormat", "--batch-mode", "--type=luks2", f"--cipher={CIPHER}"),
            *(f"--key-size={KEY_BITS}", f"--sector-size={sector_bytes}"),
            # The passphrase is random and soon forgotten, so a slow hash adds nothing.
            *("--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000", "--luks2-keyslots-size=1M", disk),
            stdin=passphrase,
        )
        process.run(*luks, "open", "--readonly", "--disable-keyring", disk, name, stdin=passphrase)
    with leftovers.undone_by("cryptsetup", "close", name):
        table = CryptTable.parse(process.run("dmsetup", "table", "--showkeys", name))
    return replace(table, sectors=mib * 2048, device=str(disk))


@contextlib.contextmanager
def opened(variant: str, table: CryptTable, writable: bool) -> Iterator[Target]:
    if variant == "plain":
        yield Target(variant, Path(table.device))
        return
    name = f"nostall-{os.getpid()}-{variant}"
    table = replace(table, options=table.options + VARIANTS[variant])
    if variant == "inline-xtsproxy":
        table = replace(table, cipher=XTSPROXY_CIPHER)
    with contextlib.ExitStack() as undo:
        undo.enter_context(leftovers.if_killed("dmsetup", "remove", "--retry", name))
        try:
            flags = () if writable else ("--readonly",)
            node = undo.enter_context(mapper.created(name, table.line(), *flags))
            if variant == "force-inline":
                mapper.set_inline(name, True)
        except process.CommandError as error:
            if variant not in OURS:
                raise
            needs = "the dm-crypt patches" + (" and xtsproxy" if "xtsproxy" in variant else "")
            raise UnsupportedError(f"needs {needs} ({' '.join(str(error).split())})") from None
        yield Target(variant, node, name)

# SPDX-License-Identifier: GPL-2.0-only
"""Throwaway volumes, one for each variant, all over the same blocks with the same key."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from nostall import process
from nostall.crypt import mapper
from nostall.crypt.table import XTSPROXY_CIPHER, CryptTable
from nostall_bench.crypt.settings import OURS, VARIANTS

CIPHER = "aes-xts-plain64"
KEY_BITS = 512


@dataclass(frozen=True)
class Target:
    variant: str
    device: Path
    volume: str | None = None


class UnsupportedError(Exception):
    """This kernel cannot run a variant."""


def default_table(disk: Path, mib: int, sector_bytes: int) -> CryptTable:
    """What cryptsetup loads for a LUKS volume with a detached header."""
    options = (f"sector_size:{sector_bytes}",) if sector_bytes != 512 else ()
    key = secrets.token_hex(KEY_BITS // 8)
    return CryptTable(mib * 2048, CIPHER, key, str(disk), options=options)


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

# SPDX-License-Identifier: GPL-2.0-only
"""Timing each way in turn, and checking its bytes."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.errors import CheckFailedError
from nostall.files import cache_dir
from nostall_bench.cipher import drivers, program
from nostall_bench.cipher.settings import WAYS, CipherSettings, Run, Way
from nostall_bench.records import Batches
from nostall_bench.run.rounds import in_turn


class Turn(NamedTuple):
    encrypt_ns: float
    decrypt_ns: float
    ciphertext: bytes


def take_turn(cipher: Path, driver: str, way: Way, milliseconds: int) -> Turn:
    encrypt, decrypt, page = process.run(cipher, driver, *map(int, way), milliseconds).split()
    return Turn(float(encrypt), float(decrypt), bytes.fromhex(page))


def run(settings: CipherSettings) -> Batches[Run]:
    driver = drivers.best(Path("/proc/cpuinfo").read_text())
    cache_dir().mkdir(parents=True, exist_ok=True)
    # Not in /tmp, from which a host may run nothing.
    with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
        cipher = Path(folder, "cipher")
        linux = program.compile_to(cipher)
        upstreams = {
            size: take_turn(cipher, driver, Way(size, False, False), 1).ciphertext
            for size in {way.sector_bytes for way in WAYS.values()}
        }

        def measure(name: str) -> Run:
            turn = take_turn(cipher, driver, WAYS[name], settings.milliseconds)
            if turn.ciphertext != upstreams[WAYS[name].sector_bytes]:
                raise CheckFailedError(
                    f"with {driver}, the way {name} gave other bytes than upstream's loop: "
                    "do not use the patches on this CPU, and please report it"
                )
            return Run(
                variant=name,
                linux=linux,
                driver=driver,
                encrypt_ns=turn.encrypt_ns,
                decrypt_ns=turn.decrypt_ns,
            )

        for number in range(settings.rounds):
            yield [measure(name) for name in in_turn(settings.variants, number)], {}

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

# Two keys of AES-128, AES-192 or AES-256.
KEY_BYTES = (32, 48, 64)


class Turn(NamedTuple):
    encrypt_ns: float
    decrypt_ns: float
    ciphertext: bytes


def take_turn(programs: Path, driver: str, way: Way, milliseconds: int) -> Turn:
    output = process.run(programs / "time", driver, *map(int, way), milliseconds)
    encrypt, decrypt, page = output.split()
    return Turn(float(encrypt), float(decrypt), bytes.fromhex(page))


def _wrong_bytes(driver: str, way: str, detail: str = "") -> CheckFailedError:
    return CheckFailedError(
        f"with {driver}, the way {way} gave other bytes than upstream's loop: "
        f"do not use the patches on this CPU, and please report it. {detail}".strip()
    )


def compare_bytes(programs: Path, driver: str, key_bytes: int) -> dict[str, int]:
    """How many calls agreed with upstream's loop: at each carry, and at each alignment."""
    try:
        return {
            part: int(process.run(programs / "bytes", driver, key_bytes, part))
            for part in ("sectors", "buffers")
        }
    except process.CommandError as error:
        raise _wrong_bytes(driver, "page-call", str(error)) from None


def run(settings: CipherSettings) -> Batches[Run]:
    driver = drivers.choose(Path("/proc/cpuinfo").read_text(), settings.driver)
    cache_dir().mkdir(parents=True, exist_ok=True)
    # Not in /tmp, from which a host may run nothing.
    with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
        programs = Path(folder).absolute()
        linux = program.compile_to(programs)
        for key_bytes in KEY_BYTES:
            compare_bytes(programs, driver, key_bytes)
        upstreams = {
            size: take_turn(programs, driver, Way(size, False, False), 1).ciphertext
            for size in {way.sector_bytes for way in WAYS.values()}
        }

        def measure(name: str) -> Run:
            turn = take_turn(programs, driver, WAYS[name], settings.milliseconds)
            if turn.ciphertext != upstreams[WAYS[name].sector_bytes]:
                raise _wrong_bytes(driver, name)
            return Run(
                variant=name,
                linux=linux,
                driver=driver,
                encrypt_ns=turn.encrypt_ns,
                decrypt_ns=turn.decrypt_ns,
            )

        for number in range(settings.rounds):
            yield [measure(name) for name in in_turn(settings.variants, number)], {}

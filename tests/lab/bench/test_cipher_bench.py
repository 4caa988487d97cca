# SPDX-License-Identifier: GPL-2.0-only
"""`bench cipher` runs the kernel's real code: each way, with each driver, gives OpenSSL's bytes."""

import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from nostall.errors import CheckFailedError
from nostall_bench.cipher import drivers, program, scenario
from nostall_bench.cipher.settings import WAYS, CipherSettings
from nostall_bench.run import measuring

CPUINFO = Path("/proc/cpuinfo").read_text()
PLAIN = bytes(range(256)) * 16
FIRST_SECTOR = 2**32 - 4


@pytest.fixture(scope="module")
def built(series, tmp_path_factory):
    if series != program.SERIES or not shutil.which("apt-get"):
        pytest.skip(f"it is built from Debian's {program.SERIES}")
    if "aes" not in CPUINFO.split():
        pytest.skip("this CPU has no AES-NI")
    path = tmp_path_factory.mktemp("cipher") / "cipher"
    return path, program.compile_to(path)


@pytest.fixture
def compiled_already(built, monkeypatch):
    monkeypatch.setattr(
        program, "compile_to", lambda path: shutil.copy(built[0], path) and built[1]
    )


def openssl(size):
    def encrypt(start):
        tweak = (FIRST_SECTOR + start // 512).to_bytes(16, "little")
        cipher = Cipher(algorithms.AES(PLAIN[:64]), modes.XTS(tweak))
        return cipher.encryptor().update(PLAIN[start : start + size])

    return b"".join(map(encrypt, range(0, len(PLAIN), size)))


@pytest.mark.parametrize("driver", drivers.NEEDS)
def test_each_way_gives_openssls_bytes(built, driver):
    if missing := drivers.NEEDS[driver] - set(CPUINFO.split()):
        pytest.skip(f"this CPU lacks {', '.join(sorted(missing))}")
    for way in WAYS.values():
        assert scenario.take_turn(built[0], driver, way, 1).ciphertext == openssl(way.sector_bytes)


def test_a_result_has_each_way_in_each_round(compiled_already):
    runs = measuring.measure(CipherSettings(rounds=2, milliseconds=1))["runs"]
    assert [run["variant"] for run in runs] == [*WAYS, *reversed(WAYS)]
    assert {(run["driver"], run["linux"][:5]) for run in runs} == {(drivers.best(CPUINFO), "6.12.")}


def test_a_way_that_gives_other_bytes_ends_the_run(compiled_already, monkeypatch):
    take_turn = scenario.take_turn

    def spoilt(cipher, driver, way, milliseconds):
        turn = take_turn(cipher, driver, way, milliseconds)
        return turn._replace(ciphertext=bytes(4096)) if way.units else turn

    monkeypatch.setattr(scenario, "take_turn", spoilt)
    with pytest.raises(CheckFailedError, match="page-call gave other bytes"):
        measuring.measure(CipherSettings(rounds=1, milliseconds=1))

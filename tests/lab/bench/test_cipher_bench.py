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
    path = tmp_path_factory.mktemp("cipher")
    return path, program.compile_to(path)


@pytest.fixture
def compiled_already(built, monkeypatch):
    def copy(path):
        shutil.copytree(built[0], path, dirs_exist_ok=True)
        return built[1]

    monkeypatch.setattr(program, "compile_to", copy)


@pytest.fixture(params=drivers.NEEDS)
def driver(request):
    if missing := drivers.NEEDS[request.param] - set(CPUINFO.split()):
        pytest.skip(f"this CPU lacks {', '.join(sorted(missing))}")
    return request.param


def openssl(size):
    def encrypt(start):
        tweak = (FIRST_SECTOR + start // 512).to_bytes(16, "little")
        cipher = Cipher(algorithms.AES(PLAIN[:64]), modes.XTS(tweak))
        return cipher.encryptor().update(PLAIN[start : start + size])

    return b"".join(map(encrypt, range(0, len(PLAIN), size)))


def test_each_way_gives_openssls_bytes(built, driver):
    for way in WAYS.values():
        assert scenario.take_turn(built[0], driver, way, 1).ciphertext == openssl(way.sector_bytes)


@pytest.mark.parametrize("key_bytes", scenario.KEY_BYTES)
def test_one_call_gives_upstreams_bytes_at_each_length_alignment_and_carry(
    built, driver, key_bytes
):
    """No guest reaches the VAES routines: QEMU offers neither VPCLMULQDQ nor AVX-512."""
    places_in_a_page = sum(sum(range(count + 1)) for count in (8, 4, 2, 1))
    alignments = sum(4096 // size * (1 if size % 512 else 64) for size in range(16, 4097, 16))
    assert scenario.compare_bytes(built[0], driver, key_bytes) == {
        "sectors": places_in_a_page * 64 * 2 * 2,  # bits, kinds of IV, directions
        "buffers": alignments * 3 * 2,  # placements, directions
    }


@pytest.mark.parametrize(("routine", "other"), [("encrypt", "decrypt"), ("decrypt", "encrypt")])
def test_a_driver_whose_routine_is_wrong_never_uses_it(
    built, routine, other, tmp_path, monkeypatch
):
    if "avx" not in CPUINFO.split():
        pytest.skip("this CPU has no AVX")
    right, wrong = (f"aes_xts_{name}_units_aesni_avx" for name in (routine, other))
    swap = f"-Wl,--wrap={right},--defsym=__wrap_{right}={wrong}"
    monkeypatch.setattr(program, "LINKING", (*program.LINKING, swap))
    program.compile_to(tmp_path)
    with pytest.raises(CheckFailedError, match="dm-crypt did not take the way"):
        scenario.compare_bytes(tmp_path, "xts-aes-aesni-avx", 64)


def test_the_driver_can_be_chosen(compiled_already):
    settings = CipherSettings(rounds=1, milliseconds=1, driver="xts-aes-aesni")
    assert {run["driver"] for run in measuring.measure(settings)["runs"]} == {"xts-aes-aesni"}


def test_a_result_has_each_way_in_each_round(compiled_already):
    runs = measuring.measure(CipherSettings(rounds=2, milliseconds=1))["runs"]
    assert [run["variant"] for run in runs] == [*WAYS, *reversed(WAYS)]
    best = drivers.choose(CPUINFO)
    assert {(run["driver"], run["linux"][:5]) for run in runs} == {(best, "6.12.")}


def test_a_way_that_gives_other_bytes_ends_the_run(compiled_already, monkeypatch):
    take_turn = scenario.take_turn

    def spoilt(cipher, driver, way, milliseconds):
        turn = take_turn(cipher, driver, way, milliseconds)
        return turn._replace(ciphertext=bytes(4096)) if way.units else turn

    monkeypatch.setattr(scenario, "take_turn", spoilt)
    with pytest.raises(CheckFailedError, match="page-call gave other bytes"):
        measuring.measure(CipherSettings(rounds=1, milliseconds=1))

# SPDX-License-Identifier: GPL-2.0-only
"""The xtsproxy module. tests/lab also runs this file on a CPU without AES-NI."""

import contextlib
import random
import re
import socket
import time

import cryptography_vectors
import pytest

import disks
from nostall.crypt import drivers, mapper
from nostall.process import CommandError, run
from nostall.sysctl.host import live

PROXY = "xts-aes-xtsproxy"
HAS_AESNI = drivers.cpu_has_aes()


def parameter(name):
    return (mapper.XTSPROXY_PARAMETERS / name).read_text().strip()


def transform(driver, key, data, operation=socket.ALG_OP_ENCRYPT, iv=b"0123456789abcdef"):
    with socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET) as algorithm:
        algorithm.bind(("skcipher", driver))
        algorithm.setsockopt(socket.SOL_ALG, socket.ALG_SET_KEY, key)
        with algorithm.accept()[0] as request:
            request.sendmsg_afalg([data], op=operation, iv=iv)
            return request.recv(len(data))


@pytest.fixture(scope="module", autouse=True)
def any_driver_by_name():
    """7.3 lets AF_ALG use only a list of algorithms."""
    restriction = live.path_of("crypto.af_alg_restrict")
    with live.temporarily(restriction, "0") if restriction.exists() else contextlib.nullcontext():
        yield


@pytest.fixture
def unloaded():
    if mapper.XTSPROXY_PARAMETERS.exists():
        run("rmmod", "xtsproxy")


@pytest.fixture
def loaded():
    """Unlike modprobe, asking for the cipher waits until its self-tests are over."""
    with socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET) as algorithm:
        algorithm.bind(("skcipher", PROXY))


def unload_aesni():
    """Its self-tests hold it, and go on in the background after it has loaded."""
    run("modprobe", "--remove", "--wait=120000", "aesni-intel")


def test_it_loads_on_demand_and_brings_aesni_with_it(unloaded):
    unload_aesni()
    transform(PROXY, bytes(range(64)), bytes(512))
    assert bool(parameter("aesni_driver")) == HAS_AESNI


def test_it_finds_aesni_that_is_loaded_after_it(unloaded):
    unload_aesni()
    run("modprobe", "xts")
    # As in an initramfs that lacks the module: the kernel cannot load it by itself.
    with live.temporarily(live.path_of("kernel.modprobe"), "/bin/false"):
        run("insmod", run("modinfo", "--filename", "xtsproxy").strip())
        expected = transform(PROXY, bytes(range(64)), bytes(512))
        assert parameter("aesni_driver") == ""
    drivers.load_the_cpus_own()
    deadline = time.monotonic() + 30
    while HAS_AESNI and not parameter("aesni_driver"):
        assert time.monotonic() < deadline, "it waits for a user before it chooses again"
        time.sleep(0.01)
    counts = mapper.xtsproxy_counts()
    assert transform(PROXY, bytes(range(64)), bytes(512)) == expected
    counts["aesni" if HAS_AESNI else "generic"] += 1
    assert mapper.xtsproxy_counts() == counts


def test_it_passes_the_kernels_self_tests(unloaded, loaded):
    (entry,) = (entry for entry in drivers.registered() if entry["driver"] == PROXY)
    wanted = {"name": "xts(aes)", "priority": "0", "async": "no", "selftest": "passed"}
    assert {key: entry[key] for key in wanted} == wanted
    # A kernel with its self-tests off says "passed" too, but sends no request.
    assert sum(mapper.xtsproxy_counts().values()) > 0


def test_it_chooses_the_best_synchronous_driver(loaded):
    usable = [e for e in drivers.registered() if "xts(aes)" in e["name"] and e["async"] == "no"]
    aesni = [entry for entry in usable if re.match("_*xts-aes-(aesni|vaes)", entry["driver"])]
    best = max(aesni, key=lambda entry: int(entry["priority"]), default={"driver": ""})
    assert parameter("aesni_driver") == best["driver"]
    assert re.match(r"xts\(ecb\(aes-|xts-aes-lib", parameter("generic_driver"))


@pytest.mark.parametrize("key_bytes", [32, 48, 64])
@pytest.mark.parametrize("size", [16, 17, 512, 4099, 20000])
def test_it_agrees_with_generic_xts_and_counts_its_route(loaded, key_bytes, size):
    choose = random.Random(size)
    key, data = choose.randbytes(key_bytes), choose.randbytes(size)
    expected = transform(disks.GENERIC_XTS, key, data)
    counts = mapper.xtsproxy_counts()
    assert transform(PROXY, key, data) == expected
    assert transform(PROXY, key, expected, socket.ALG_OP_DECRYPT) == data
    counts["aesni" if HAS_AESNI else "generic"] += 2
    assert mapper.xtsproxy_counts() == counts


def nist_vectors(step):
    """Every `step`th of NIST's CAVP vectors for XTS-AES whose length is whole bytes."""
    for tweak in ("128hexstr", "dataunitseqno"):
        for bits in (128, 256):
            name = f"ciphers/AES/XTS/tweak-{tweak}/XTSGenAES{bits}.rsp"
            with cryptography_vectors.open_vector_file(name, "r") as file:
                records = file.read().split("COUNT")[1::step]
            for fields in (dict(re.findall(r"(\w+) = (\w+)", record)) for record in records):
                if int(fields["DataUnitLen"]) % 8 == 0:
                    number = int(fields.get("DataUnitSeqNumber", 0))
                    iv = bytes.fromhex(fields.get("i", "")) or number.to_bytes(16, "little")
                    yield iv, *(bytes.fromhex(fields[name]) for name in ("Key", "PT", "CT"))


@pytest.mark.parametrize(
    ("step", "count"), [(25, 112), pytest.param(1, 2800, marks=pytest.mark.long)]
)
@pytest.mark.parametrize("fpu_busy", [False, True])
def test_nists_vectors_pass_on_each_route(loaded, fpu_busy, step, count):
    driver = "xts-aes-fpu-busy" if fpu_busy else PROXY
    counts = mapper.xtsproxy_counts()
    for iv, key, plain, encrypted in nist_vectors(step):
        assert transform(driver, key, plain, iv=iv) == encrypted
        assert transform(driver, key, encrypted, socket.ALG_OP_DECRYPT, iv) == plain
    counts["aesni" if HAS_AESNI and not fpu_busy else "generic"] += 2 * count
    assert mapper.xtsproxy_counts() == counts


def test_nobody_gets_it_without_naming_it(unloaded, loaded):
    counts = mapper.xtsproxy_counts()
    transform("xts(aes)", bytes(range(64)), bytes(512))
    assert mapper.xtsproxy_counts() == counts
    # Nor does a user who insists on a synchronous cipher: a better one is always registered.
    rivals = [e for e in drivers.registered() if e["name"] == "xts(aes)" and e["async"] == "no"]
    assert max(int(entry["priority"]) for entry in rivals) > 0


def test_a_bad_key_or_length_is_refused(loaded):
    for key, data in ((bytes(range(40)), bytes(512)), (bytes(range(64)), bytes(15))):
        with pytest.raises(OSError, match="Invalid argument"):
            transform(PROXY, key, data)


def test_it_cannot_be_unloaded_while_in_use(loaded):
    with socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET) as algorithm:
        algorithm.bind(("skcipher", PROXY))
        with pytest.raises(CommandError, match="in use"):
            run("rmmod", "xtsproxy")

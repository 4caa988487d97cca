# SPDX-License-Identifier: GPL-2.0-only
"""The driver that `bench cipher` chooses, and what it concludes."""

import pytest

from nostall.errors import NostallError
from nostall_bench.cipher import drivers, summary

VAES = "aes avx avx2 vaes vpclmulqdq"
AVX512 = f"{VAES} avx512bw avx512vl bmi2"


def cpuinfo(family, model, flags):
    return f"cpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: A CPU\nflags\t\t: {flags}\n"


@pytest.mark.parametrize(
    ("family", "model", "flags", "driver"),
    [
        (6, 44, "aes", "aesni"),
        (6, 85, "aes avx avx2 avx512bw avx512vl bmi2", "aesni-avx"),
        (25, 1, VAES, "vaes-avx2"),
        (6, 106, AVX512, "vaes-avx10_256"),
        (6, 143, AVX512, "vaes-avx10_512"),
        (25, 106, AVX512, "vaes-avx10_512"),
    ],
)
def test_the_driver_is_the_one_that_the_kernel_would_choose(family, model, flags, driver):
    assert drivers.choose(cpuinfo(family, model, flags)) == f"xts-aes-{driver}"


@pytest.mark.parametrize("text", [cpuinfo(6, 15, "sse2"), "Features\t: fp aes\n"])
def test_a_cpu_without_aes_ni_is_refused(text):
    with pytest.raises(NostallError, match="use an x86-64 CPU that has AES-NI"):
        drivers.choose(text)


def test_a_driver_that_the_cpu_cannot_run_is_refused():
    ice_lake, wanted = cpuinfo(6, 106, AVX512), "xts-aes-vaes-avx10_512"
    assert drivers.choose(ice_lake, wanted) == wanted
    with pytest.raises(NostallError, match=r"lacks avx512bw, .*choose from xts-aes-vaes-avx2,"):
        drivers.choose(cpuinfo(25, 1, VAES), wanted)


def test_the_verdict_gives_both_ratios_and_names_the_cpu():
    times = {"upstream": 2400, "page-call": 1600, "floor": 1280}
    runs = [
        {"variant": name, "linux": "6.12.1", "driver": "d", "encrypt_ns": ns, "decrypt_ns": ns}
        for name, ns in times.items()
    ]
    first, left_out = summary.verdict({"runs": runs, "environment": {"cpu": "A CPU"}})
    assert "is 1.50 times as fast as upstream's loop, and takes 1.25 times as long" in first
    assert first.endswith("(A CPU; d, built from 6.12.1).")
    assert "Left out" in left_out
    assert summary.verdict({"runs": runs[:2]}) == []

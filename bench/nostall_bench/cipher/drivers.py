# SPDX-License-Identifier: GPL-2.0-only
"""The XTS driver that Linux 6.12 would choose on a CPU."""

import re

from nostall.errors import NostallError

_VAES = {"aes", "avx2", "vaes", "vpclmulqdq"}
_AVX512 = _VAES | {"avx512bw", "avx512vl", "bmi2"}
# The best first, each with the flags that it needs.
NEEDS = {
    "xts-aes-vaes-avx10_512": _AVX512,
    "xts-aes-vaes-avx10_256": _AVX512,
    "xts-aes-vaes-avx2": _VAES,
    "xts-aes-aesni-avx": {"aes", "avx"},
    "xts-aes-aesni": {"aes"},
}
# Intel's Ice Lake and Tiger Lake, which 512-bit registers slow down.
_SLOWED_MODELS = {0x6A, 0x6C, 0x7D, 0x7E, 0x8C, 0x8D, 0x9D}


def best(cpuinfo: str) -> str:
    fields = dict(re.findall(r"(?m)^(flags|model|cpu family)\s*: (.*)$", cpuinfo))
    flags = set(fields.get("flags", "").split())
    usable = [driver for driver, needs in NEEDS.items() if needs <= flags]
    if not usable:
        raise NostallError("this times the kernel's AES-NI code: use an x86-64 CPU that has AES-NI")
    if fields["cpu family"] == "6" and int(fields["model"]) in _SLOWED_MODELS:
        usable = [driver for driver in usable if not driver.endswith("512")]
    return usable[0]

# SPDX-License-Identifier: GPL-2.0-only
"""Linux 6.12's XTS drivers, and which of them a CPU runs."""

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
BEST = "best"
# Intel's Ice Lake and Tiger Lake, which 512-bit registers slow down.
_SLOWED_MODELS = {0x6A, 0x6C, 0x7D, 0x7E, 0x8C, 0x8D, 0x9D}


def choose(cpuinfo: str, wanted: str = BEST) -> str:
    """The best is the one that the kernel would choose."""
    fields = dict(re.findall(r"(?m)^(flags|model|cpu family)\s*: (.*)$", cpuinfo))
    flags = set(fields.get("flags", "").split())
    usable = [driver for driver, needs in NEEDS.items() if needs <= flags]
    if not usable:
        raise NostallError("this times the kernel's AES-NI code: use an x86-64 CPU that has AES-NI")
    if wanted in usable:
        return wanted
    if wanted != BEST:
        lacks = ", ".join(sorted(NEEDS[wanted] - flags))
        raise NostallError(f"this CPU lacks {lacks} for {wanted}: choose from {', '.join(usable)}")
    if fields["cpu family"] == "6" and int(fields["model"]) in _SLOWED_MODELS:
        usable = [driver for driver in usable if not driver.endswith("512")]
    return usable[0]

# SPDX-License-Identifier: GPL-2.0-only
"""Where CI is set, a check that could not run is a failure."""

import os
import re

import pytest

KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))

# The reasons of tests that have nothing to check here, or that `make test` runs elsewhere.
DOES_NOT_APPLY = re.compile(
    "|".join(
        (
            r"on the wall clock, ",
            r"tests/lab runs this ",
            r"MPTCP takes or drops ",
            r"this CPU (lacks|has no) ",
            r"this kernel has no \w+/",
            # The lab's kernel has neither. These run with `vm run --flavour debian`.
            r"this kernel has no (conntrack|sunrpc)\b",
            r"0\.1\.0 (had no|did not support) ",
            # Debian's point releases roll, and patch files are exact on one alone.
            r"patches/\S+ was made on Debian's ",
            r"the patches of 0\.1\.0 do not fit this point release",
        )
    )
)


def _this_kernel_may_lack(reason):
    lacks = {
        "this kernel has no tcp_shrink_window": KERNEL < (6, 1),
        "this kernel has no BPF_SK_SKB_VERDICT": KERNEL < (5, 13),
        "this kernel's MPTCP has no TCP_INFO": KERNEL < (6, 1),
        "bpftrace has no kfunc": KERNEL < (5, 11),
        "the series 5.10 has no dm-crypt": KERNEL < (6, 1),
        "on this kernel, a softirq always has the FPU": KERNEL >= (6, 15),
        "the debug kernel has no BTF": os.access("/sys/kernel/debug/kmemleak", os.F_OK),
    }
    return any(here and reason.startswith(start) for start, here in lacks.items())


def _fail_if_it_could_not_run(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not (DOES_NOT_APPLY.match(reason) or _this_kernel_may_lack(reason)):
            report.outcome = "failed"
            report.longrepr = f"This could not run, which is a failure in CI: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_it_could_not_run((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_it_could_not_run((yield))

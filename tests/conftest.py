# SPDX-License-Identifier: GPL-2.0-only
"""Where CI is set, a check that could not run is a failure."""

import os
import re

import pytest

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


def _fail_if_it_could_not_run(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not DOES_NOT_APPLY.match(reason):
            report.outcome = "failed"
            report.longrepr = f"This could not run, which is a failure in CI: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_it_could_not_run((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_it_could_not_run((yield))

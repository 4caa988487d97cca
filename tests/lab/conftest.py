# SPDX-License-Identifier: GPL-2.0-only
import secrets

import pytest

from nostall.kernel.folders import DEFAULT_SERIES


def pytest_addoption(parser):
    parser.addoption("--series", default=DEFAULT_SERIES, help="the kernel that the tests boot")
    parser.addoption("--seed", default=secrets.token_hex(4), help="for the power cut")


@pytest.fixture(scope="session")
def series(request):
    return request.config.getoption("--series")

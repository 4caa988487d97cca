# SPDX-License-Identifier: GPL-2.0-only
import shutil
from pathlib import Path

import pytest
from kernel_packages import package, release_of

from debian_system import server as servers
from nostall.kernel import linux
from nostall.lab.source import debian_tarball
from nostall.process import run


@pytest.fixture(scope="session")
def server():
    return servers.installed()


@pytest.fixture(scope="session")
def small(server, tmp_path_factory):
    """The arguments for the smallest kernel that boots the server, named after its own."""
    scratch = tmp_path_factory.mktemp("small")
    tarball, tree = debian_tarball("6.12"), scratch / "tree"
    linux.unpack(tarball, tree)
    options = Path(servers.__file__).with_name("small.config")
    run("make", "allnoconfig", f"KCONFIG_ALLCONFIG={options}", cwd=tree)
    config = (tree / ".config").rename(scratch / f"config-{server.release}")
    shutil.rmtree(tree)
    return "--source", tarball, "--config", config


@pytest.fixture(scope="session")
def debs(small, tmp_path_factory):
    return package(*small, "--out", tmp_path_factory.mktemp("debs"))[0]


@pytest.fixture(scope="session")
def ours(debs):
    return release_of(debs)

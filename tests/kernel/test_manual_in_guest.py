# SPDX-License-Identifier: GPL-2.0-only
"""The manual's commands that need root or change the machine, as they are printed."""

from pathlib import Path

import pytest

import disks
import manual
from nostall.crypt import persist
from sysctl_host import blank_host

pytestmark = pytest.mark.long
PAGES = manual.pages_for(manual.Runner.GUEST)
# What the pages say that a command does, as it shows in its output.
SAYS = {
    "try ": "keep it",
    "on --persist": "data: force_inline is on",
    "off --persist": "data: force_inline is off",
    "crypt status": "aes-xts-plain64",
    "apply net.core.somaxconn": "-> 8192",
    "apply long-fat-path": "536870912",
    "apply collapse-limit": "0 -> 1048576",
    "nstat": "TcpExtTCPRcvCollapsed",
}


@pytest.fixture
def operators_host(tmp_path):
    """With the volume and the load that the pages name."""
    (tmp_path / "my-load").write_text("#!/bin/sh\necho tps = 100\n")
    (tmp_path / "my-load").chmod(0o755)
    with blank_host(), disks.null_disk("task") as disk:
        disks.luks_format(disk)
        with disks.luks_open(disk, name="data"):
            yield tmp_path
    units = Path("/etc/systemd/system").rglob("nostall-*")
    for file in (*units, *persist.RULES.glob("*nostall*")):
        file.unlink()


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_run_in_their_order_on_a_host_with_a_crypt_volume(page, operators_host):
    for text in PAGES[page]:
        printed = manual.run(text, operators_host)
        for words, answer in SAYS.items():
            assert words not in text or answer in printed, f"$ {text}\n{printed}"

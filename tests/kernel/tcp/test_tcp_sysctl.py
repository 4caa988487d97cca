# SPDX-License-Identifier: GPL-2.0-only
"""The sysctl itself, and the profiles under the real loaders."""

import errno

import pytest

from nostall.process import run
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live

KEY = profiles.COLLAPSE_LIMIT_KEY
LIMIT = live.path_of(KEY)


def test_it_is_off_by_default():
    assert LIMIT.read_text() == "0\n"


@pytest.mark.parametrize("value", ["-1", "six", "6M", "1.5", "2147483648"])
def test_a_bad_value_is_refused_and_changes_nothing(netns, value):
    LIMIT.write_text("4096")
    with pytest.raises(OSError, match=f"Errno {errno.EINVAL}"):
        LIMIT.write_text(value)
    assert LIMIT.read_text() == "4096\n"


def test_a_new_namespace_inherits_it_and_then_has_its_own():
    with live.temporarily(LIMIT, "6291456"):
        script = f"sysctl -n {KEY} && sysctl -q {KEY}=7 && sysctl -n {KEY}"
        assert run("unshare", "--net", "sh", "-c", script).split() == ["6291456", "7"]
        assert LIMIT.read_text() == "6291456\n"


@pytest.mark.parametrize("loader", [("sysctl", "--load"), ("/lib/systemd/systemd-sysctl",)])
def test_the_profile_loads(netns, loader):
    run(*loader, profiles.file_of("long-fat-path"), profiles.file_of("collapse-limit"))
    wanted = {
        "net.ipv4.tcp_rmem": "8192\t262144\t536870912\n",
        "net.ipv4.tcp_wmem": "4096\t16384\t536870912\n",
        "net.ipv4.tcp_notsent_lowat": "131072\n",
        KEY: "1048576\n",
    }
    assert {key: live.path_of(key).read_text() for key in wanted} == wanted

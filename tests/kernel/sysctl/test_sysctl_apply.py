# SPDX-License-Identifier: GPL-2.0-only
"""apply and undo on a running kernel."""

import contextlib
import itertools
import os
import signal
import sys

import pytest

from booted import KERNEL
from nostall.process import run
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from sysctl_host import (
    LOCAL,
    PROCPS,
    SNAPSHOTS,
    SYSCTL_CONF,
    SYSTEMD,
    blank_host,
    load,
    nostall,
    put_back,
    values_of,
)

TRICKY = """\
vm.dirty_bytes = 50000000
vm.overcommit_kbytes = 4000000
net.ipv4.ip_unprivileged_port_start = 80
net.ipv4.ip_local_port_range = 500 60000
net.ipv4.conf.default.log_martians = 1
net.ipv4.ip_forward = 1
net.ipv6.conf.all.forwarding = 1
net.ipv4.tcp_congestion_control = htcp
net.ipv4.ip_local_reserved_ports = 8081,8080
net.ipv4.route.min_pmtu = 0x258
-net.ipv4.no_such_key = 1
"""


@pytest.fixture
def state():
    """A function that gives the host's values and files."""
    with blank_host() as before:
        paths = [*before, "net/ipv4/route/min_pmtu"]
        yield lambda: (values_of(paths), {f.name: f.read_bytes() for f in LOCAL.iterdir()})


@pytest.fixture
def given(tmp_path):
    def write(text):
        (tmp_path / "80-mine.conf").write_text(text)
        return tmp_path / "80-mine.conf"

    return write


def test_a_profile_is_applied_once_and_taken_back(state):
    before = state()
    status, output = nostall("apply", "long-fat-path", "--dry-run")
    assert (status, state()) == (0, before)
    assert "net.ipv4.tcp_collapse_max_bytes: 0 -> 1048576" in output

    assert nostall("apply", "long-fat-path")[0] == 0
    values, files = applied = state()
    assert values["net/ipv4/tcp_rmem"] == "8192 262144 536870912"
    assert values["net/ipv4/tcp_collapse_max_bytes"] == "1048576"
    assert files.keys() == {file.name for file in profiles.files_of("long-fat-path")}
    assert (load(PROCPS), state()) == (0, applied)
    assert nostall("apply", "long-fat-path")[1].endswith("Nothing to change.\n")
    assert state() == applied

    assert (nostall("undo")[0], state()) == (0, before)
    assert (load(PROCPS), state()) == (0, before)
    assert nostall("undo") == (0, "Nothing to undo.\n")


def test_settings_add_up_and_outlast_other_files_at_boot(state):
    (LOCAL / "99-cloud.conf").write_text("net.core.somaxconn = 512\n")
    before = state()
    for setting in ("net.core.somaxconn=9000", "net.ipv4.tcp_wmem=4096 16384 9000000") * 2:
        assert nostall("apply", setting)[0] == 0
    applied = state()
    wanted = {"net/core/somaxconn": "9000", "net/ipv4/tcp_wmem": "4096 16384 9000000"}
    assert applied[0] == before[0] | wanted
    put_back(before[0])
    assert (load(SYSTEMD), state()) == (0, applied)
    assert ([nostall("undo")[0] for _ in range(2)], state()) == ([0, 0], before)


def test_keys_that_change_or_bound_others_come_back_too(state, given):
    live.write("net/ipv4/conf/lo/forwarding", "1")
    before = state()
    status, output = nostall("apply", given(TRICKY))
    assert status == 0, output
    assert "vm.dirty_ratio: 20 -> 0" in output
    assert state()[0]["net/ipv4/conf/all/accept_redirects"] == "0"
    assert nostall("apply", given(TRICKY))[1].endswith("Nothing to change.\n")
    assert (nostall("undo")[0], state()) == (0, before)


def test_a_ratio_and_a_size_that_were_both_0_come_back(state, given):
    live.write("vm/dirty_ratio", "0")
    before = state()
    assert nostall("apply", given("vm.dirty_bytes = 50000000\n"))[0] == 0
    assert (nostall("undo")[0], state()) == (0, before)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("kernel.modules_disabled = 1", "cannot be set back"),
        ("net.ipv6.conf.lo.disable_ipv6 = 2", "cannot be set back"),
        ("vm.drop_caches = 3", "cannot be read back"),
        ("net.ipv4.tcp_fastopen_key = 1-2-3-4", "is a secret"),
        ("kernel.osrelease = 9", "read-only"),
        ("net.ipv4.no_such_key = 1", "does not exist"),
        ("net.ipv4.tcp_rmem = 8192 262144 512M", "no units"),
        ("net.ipv4.tcp_congestion_control = vegas", "no congestion control called"),
        # Only the kernel can tell what is wrong with these two.
        ("net.ipv4.route.min_pmtu = many", "Everything was put back"),
        ("net.ipv4.route.min_pmtu = 600 700", "reads back as `600`"),
    ],
)
def test_a_failure_leaves_nothing_changed(state, given, line, reason):
    (LOCAL / "80-mine.conf").write_text("# the old one\n")
    before = state()
    status, output = nostall("apply", given(f"vm.dirty_bytes = 50000000\n{line}\n"), "--force")
    assert (status, state()) == (1, before)
    assert reason in " ".join(output.split())
    assert nostall("undo") == (0, "Nothing to undo.\n")


def test_it_says_when_a_later_file_wins_at_boot(state):
    (LOCAL / "99-cloud.conf").write_text("net.ipv4.tcp_tw_reuse = 0\n")
    status, output = nostall("apply", "many-connections")
    assert status == 0
    assert "overridden: /etc/sysctl.d/99-cloud.conf:1 sets `0`" in " ".join(output.split())
    assert live.read("net/ipv4/tcp_tw_reuse") == "1"


def test_among_our_profiles_the_later_name_wins_in_any_order(state):
    before = state()
    for profile in ("http2-priority", "long-fat-path", "conservative"):
        assert nostall("apply", profile)[0] == 0
    assert live.read("net/ipv4/tcp_notsent_lowat") == "16384"
    assert live.read("net/ipv4/tcp_rmem") == "8192 262144 536870912"
    assert [nostall("undo")[0] for _ in range(3)] == [0, 0, 0]
    assert state() == before


def test_a_sized_file_applies(state, given):
    status, text = nostall("size", "--rtt", "200ms", "--rate", "2Gbit", "--flows", "2")
    assert (status, nostall("apply", given(text))[0]) == (0, 0)
    mib = 128 if KERNEL >= (6, 6) else 256
    assert live.read("net/ipv4/tcp_rmem") == f"8192 262144 {mib << 20}"
    assert nostall("audit")[0] == 0


def test_what_fix_shows_is_what_systemd_then_sets(state):
    SYSCTL_CONF.write_text('vm.swappiness = "7"\nnet.ipv4.tcp_fin_timeout: 31\n')
    before = state()[0]
    status, output = nostall("fix", "--accept-all")
    assert (status, state()[0]) == (0, before), output
    assert f"vm.swappiness: not set ({before['vm/swappiness']} now) -> 7" in output
    assert load(SYSTEMD) == 0
    assert state()[0] == before | {"vm/swappiness": "7", "net/ipv4/tcp_fin_timeout": "31"}


def test_fix_now_sets_only_what_it_repairs_and_undo_takes_that_back(state):
    (LOCAL / "a.conf").write_text("vm.dirty_bytes = 50,000,000\nvm.swappiness = 7\n")
    before = state()
    status, output = nostall("fix", "--now", "--accept=vm.dirty_bytes")
    assert (status, "vm.dirty_ratio: 20 -> 0" in output) == (0, True), output
    fixed = state()
    assert fixed[0] == before[0] | {"vm/dirty_bytes": "50000000", "vm/dirty_ratio": "0"}
    assert "vm.dirty_ratio: 0 -> 20" in nostall("undo", "--dry-run")[1]
    assert state() == fixed
    assert (nostall("undo")[0], state()) == (0, before)


def test_an_ordinary_user_can_audit_but_not_apply(state):
    (LOCAL / "a.conf").write_text("vm.swappiness = 1\n")
    (LOCAL / "b.conf").touch(0o600)
    os.seteuid(65534)
    try:
        audited, refused = nostall("audit"), nostall("undo")
    finally:
        os.seteuid(0)
    assert "/etc/sysctl.d/b.conf: error [unreadable]" in audited[1]
    assert "vm.swappiness [drift]" in audited[1]
    assert refused == (2, "changing this host needs root: run this with sudo")


def in_child(arguments, kill_at=None):
    """Start a command that, given `kill_at`, is killed just before that change to the host."""
    if pid := os.fork():
        return pid
    changes = itertools.count()

    def watch(event, details):
        writes = event == "open" and details[2] & os.O_WRONLY
        changing = writes or event in ("os.rename", "os.remove", "os.chmod")
        if changing and next(changes) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    with contextlib.suppress(BaseException):
        os._exit(nostall(*arguments)[0])
    os._exit(99)


def finished(pid):
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0


@pytest.mark.parametrize("victim", ["apply", "undo"])
def test_after_a_kill_at_any_point_undo_restores_everything(state, given, victim):
    (LOCAL / "80-mine.conf").write_text("# the old one\n")
    file = given("vm.dirty_bytes = 50000000\nnet.ipv4.tcp_tw_reuse = 1\n")
    before = state()
    halfway = 0
    for point in itertools.count():
        if victim == "undo":
            assert nostall("apply", file)[0] == 0
        done = finished(in_child(["undo"] if victim == "undo" else ["apply", file], point))
        halfway += state() != before
        assert (nostall("undo")[0], state()) == (0, before), point
        if done:
            break
    assert halfway >= 5


def test_an_apply_after_a_killed_one_undoes_to_the_first_state(state, given):
    file = given("vm.swappiness = 7\nnet.ipv4.tcp_tw_reuse = 1\n")
    before = state()
    for point in itertools.count():
        assert not finished(in_child(["apply", file], point))
        if live.read("vm/swappiness") == "7":
            break
        nostall("undo")
    assert "was interrupted" in nostall("apply", file)[1]
    assert (nostall("undo")[0], state()) == (0, before)


def test_applies_at_once_take_turns(state):
    before = state()
    children = [in_child(["apply", name]) for name in ("conservative", "many-connections") * 2]
    assert all([finished(pid) for pid in children])  # noqa: C419 (every child is waited for)
    assert sorted(os.listdir(SNAPSHOTS / "sysctl")) == ["000001.json", "000002.json"]  # noqa: PTH208
    assert [nostall("undo")[0] for _ in range(2)] == [0, 0]
    assert state() == before


def test_with_root_the_kernel_is_left_alone(state, tmp_path):
    before = state()
    run(sys.executable, "-m", "nostall", "sysctl", "apply", "http2-priority", "--root", tmp_path)
    assert (tmp_path / "etc/sysctl.d" / profiles.FILE_NAMES["http2-priority"]).exists()
    assert state() == before

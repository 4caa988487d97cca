# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's own TCP and MPTCP selftests, with the limit at 1 byte and without the patches."""

import re

import pytest

from logged_guest import run_logged
from nostall.lab.build import current_kernel, workspace_for
from nostall.lab.vm.machine import Machine
from nostall.process import CommandError, run

pytestmark = [pytest.mark.long, pytest.mark.each_series]

# Each that the series has. The others need TCP-AO, packetdrill or a fast machine.
PROGRAMS = (
    *("tls", "tcp_inq", "tcp_port_share", "sk_so_peek_off", "sk_bind_sendto_listen"),
    *("sk_connect_zero_addr", "bind_timewait", "reuseaddr_conflict", "reuseport_dualstack"),
    *("mptcp/mptcp_inq", "mptcp/mptcp_sockopt"),
)
HELPERS = ("mptcp/mptcp_connect", "mptcp/pm_nl_ctl", "tcp_fastopen_backup_key")
SCRIPTS = (
    *("tcp_fastopen_backup_key.sh", "mptcp/pm_netlink.sh", "mptcp/mptcp_sockopt.sh"),
    # Plain TCP too, and a small buffer on a bad path, so that sockets do overflow.
    "mptcp/mptcp_connect.sh -4 -t -f 200000 -R {} -d 4 -l 0.1 -r '75% 50%' -e tso -e gso",
)
# With less, unpatched 6.1 often deadlocks MPTCP: each end finds the other's ACKs out of sequence.
RECEIVE_BUFFER, RECEIVE_BUFFER_ON_6_1 = 8000, 16000
PREPARE = """modprobe tls
events=/sys/kernel/tracing/events/tcp/tcp_collapse_slice
[ ! -e $events ] || { sysctl -q net.ipv4.tcp_collapse_max_bytes=1 && echo 1 >$events/enable; }
"""


@pytest.fixture
def commands(series, tmp_path):
    """Built from the source of the lab's kernel, in `tmp_path`/net."""
    current_kernel(series, "lab")
    tree = workspace_for(series, "lab").tree
    run("make", f"O={tmp_path}/objects", "headers", cwd=tree, env={"MAKEFLAGS": ""})
    run("cp", "--archive", *(tree / "tools/testing/selftests").glob("[kn][se][et]*"), tmp_path)
    includes = tmp_path, tmp_path / "objects/usr/include", tree / "tools/include"
    flags = "-D_GNU_SOURCE=", *(f"-I{folder}" for folder in includes)
    programs = [name for name in PROGRAMS if (tmp_path / f"net/{name}.c").exists()]
    for name in (*programs, *HELPERS):
        try:
            run("gcc", *flags, "-o", name, f"{name}.c", "-lpthread", cwd=tmp_path / "net")
        except CommandError:
            if name != "tls":  # in 6.1.195 and 6.12.122 it calls its own functions wrongly
                raise
            print(f"{name}.c does not compile, and is left out")
            programs.remove(name)
    buffer = RECEIVE_BUFFER_ON_6_1 if series == "6.1" else RECEIVE_BUFFER
    return [*programs, *(script.format(buffer) for script in SCRIPTS)]


def outcomes(series, flavour, commands):
    """What passed, whole programs and their TAP cases, and how many slices there were."""
    script = PREPARE
    for command in commands:
        name = command.split()[0]
        folder, _, program = command.partition("/") if "/" in name else (".", "", command)
        script += f"echo 'running {name}'; (cd net/{folder} && timeout 1800 ./{program} 2>&1) "
        script += "&& echo 'ok 0 as a whole'\n"
    script += "echo; echo slices $(grep -c tcp_collapse_slice: /sys/kernel/tracing/trace)"
    _, text = run_logged(series, flavour, Machine(cpus=1), script, timeout=7200)
    passed = set()
    for name, part in re.findall(r"(?ms)^running (\S+)$(.*?)(?=^running |\Z)", text):
        cases = re.findall(r"(?m)^ok \d+ ([^#\n]*)(.*)", part)
        passed |= {(name, case.strip()) for case, remark in cases if "SKIP" not in remark.upper()}
    failed = [c for c in commands if (c.split()[0], "as a whole") not in passed]
    slices = int(re.findall(r"(?m)^slices (\d+)", text)[-1])
    print(f"{flavour}: {len(passed)} passed, {slices} slices; failed in whole or part: {failed}")
    return passed, slices


def test_what_passes_unpatched_passes_patched(series, commands, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, slices = outcomes(series, "lab", commands)
    stock, _ = outcomes(series, "stock", commands)
    assert stock - ours == set()
    assert {name for name, _ in stock} == {command.split()[0] for command in commands}
    assert slices, "no selftest reached the patch"

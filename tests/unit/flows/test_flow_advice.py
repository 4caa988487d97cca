# SPDX-License-Identifier: GPL-2.0-only
"""What `flows` advises and prints. tests/kernel runs the commands, and measures their effect."""

import json
import shlex
import sys

import pytest

from flow_recordings import MACHINE, flow_of, recorded_flows
from nostall.flows import display, remedies
from nostall.flows.advice import advise
from nostall.flows.records import Memory
from nostall.flows.report import Report
from nostall.flows.rules.limits import Cause
from nostall.proc import namespaces, owners
from nostall.proc.records import Namespace, Owner

FLOWS = recorded_flows()
CONTAINER = Namespace("docker:0123456789ab", "/proc/77/ns/net")
ID = "0123456789ab" + "c" * 52


def held_by(*causes):
    found = [flow for flow in FLOWS if flow.found.verdict.cause in causes]
    assert found
    return found


def advised(cause, machine=MACHINE, namespace=namespaces.OWN, **settings):
    connection = held_by(cause)[0].connection
    seen = connection.observation
    ample = Memory(0, (3 << 30, 4 << 30, 6 << 30), False)
    seen = seen._replace(settings=seen.settings._replace(**settings), memory=ample)
    return advise(connection._replace(observation=seen, namespace=namespace), cause, machine)[-1]


def settings_of(command):
    words = shlex.split(command)
    assert words[:3] == ["nostall", "sysctl", "apply"]
    return dict(word.split("=") for word in words[3:])


def test_every_verdict_has_a_next_step_and_only_a_sysctls_changes_one():
    for flow in FLOWS:
        cause, first = flow.cause, flow.advice[0]
        assert ("sysctl apply" in (first.command or "")) == cause.is_sysctl
        if cause.is_sysctl:
            assert list(settings_of(first.command)) == [cause.culprit]
        elif cause not in (Cause.UNKNOWN, Cause.LOSS, Cause.HOST_DROPS):
            assert first.text.startswith("No sysctl on this host will help.")


@pytest.mark.parametrize("mib", [1, 6, 16, 32, 128, 512])
@pytest.mark.parametrize("patched", [False, True])
def test_a_buffer_is_at_least_doubled_and_keeps_its_other_fields_or_is_withheld(mib, patched):
    machine = MACHINE._replace(patched=patched)
    text, command = advised(Cause.TCP_RMEM, machine, tcp_rmem=(8192, 262144, mib << 20))
    if mib >= (512 if patched else 32):
        assert (command, "several connections" in text) == (None, True)
        return
    settings = settings_of(command)
    least, initial, most = map(int, settings.pop("net.ipv4.tcp_rmem").split())
    assert (least, initial, most >= 2 * mib << 20) == (8192, 262144, True)
    assert settings == ({"net.ipv4.tcp_collapse_max_bytes": "1048576"} if most > 32 << 20 else {})


def test_a_containers_remedy_stays_out_of_the_hosts_files_unless_the_key_is_the_hosts():
    command = advised(Cause.TCP_RMEM, namespace=CONTAINER).command
    assert command.startswith("nsenter --net=/proc/77/ns/net sysctl -w net.ipv4.tcp_rmem='4096 ")
    inside = MACHINE._replace(host_namespace=namespaces.HOST)
    assert advised(Cause.TCP_RMEM, inside).command.startswith("sysctl -w ")
    seen = held_by(Cause.RMEM_MAX)[0].connection.observation
    command = flow_of(seen, MACHINE._replace(is_root=False), CONTAINER).advice[0].command
    assert command == "sudo nostall sysctl apply net.core.rmem_max=4194304"
    locked_in = flow_of(seen, MACHINE._replace(host_namespace=None)).advice[0]
    assert locked_in.text.endswith("Run this on the host itself.")


def test_bbr_is_offered_in_a_container_only_if_it_may_choose_it():
    seen = next(
        each
        for flow in held_by(Cause.LOSS)
        if not (each := flow.connection.observation).samples[-1].bbr_estimate
    )
    for allowed, offered in ((["reno", "cubic"], False), (["reno", "bbr"], True)):
        flow = flow_of(seen, MACHINE._replace(allowed_congestion=allowed), CONTAINER)
        assert ("=bbr" in str(flow.advice)) == offered


def test_tcp_mem_is_never_raised_beyond_half_the_ram():
    for used in range(1, 64):
        memory = Memory(used << 30, (used << 29, used << 30, used << 31), True)
        command = remedies.more_tcp_memory(memory, MACHINE).command
        if "tcp_mem" in command:
            low, _, most = (int(n) * 4096 for n in command.split("'")[1].split())
            assert memory.used <= low < most <= max(MACHINE.ram // 2, memory.limits[2])
            assert (low >= memory.limits[0], most >= memory.limits[2]) == (True, True)
        else:
            assert used >= 16


@pytest.mark.parametrize(
    ("started", "program"),
    [
        ("/srv/my tools/nostall.pyz", f"{sys.executable} '/srv/my tools/nostall.pyz'"),
        ("/src/nostall/__main__.py", f"{sys.executable} -m nostall"),
        ("/opt/venv/bin/nostall", "/opt/venv/bin/nostall"),
    ],
)
def test_commands_name_the_copy_that_is_running(monkeypatch, started, program):
    monkeypatch.setattr(sys, "argv", [started])
    assert remedies.this_machine(remedies.HostKeys()).program == program


@pytest.mark.parametrize(
    ("cgroup", "name"),
    [
        (f"0::/system.slice/docker-{ID}.scope", "docker:0123456789ab"),
        (f"4:memory:/docker/{ID}\n0::/", "docker:0123456789ab"),
        (f"0::/machine.slice/libpod-{ID}.scope/container", "podman:0123456789ab"),
        (
            f"0::/kubepods.slice/kubepods-pod1.slice/cri-containerd-{ID}.scope",
            "kubernetes:0123456789ab",
        ),
        (f"0::/system.slice/web.service/libpod-payload-{ID}", "podman:0123456789ab"),
        ("0::/lxc.payload.web/init.scope", "lxc:web"),
        ("0::/system.slice/docker.service", None),
    ],
)
def test_a_container_is_named_from_its_cgroup(cgroup, name):
    assert owners.container_of(cgroup) == name


def test_names_cannot_act_on_the_terminal_and_the_same_advice_is_given_once():
    flow = held_by(Cause.TCP_RMEM)[0]
    hostile = flow.connection._replace(owner=Owner(7, "a\x1b[2J\udcff", None, "lxc:\n"))
    report = Report(3, 2, [flow._replace(connection=hostile), flow], [])
    text = "\n".join(display.report_lines(report))
    assert r"a\x1b[2J\xff (pid 7) in lxc:\n receives" in text
    assert text.count("sysctl apply") == 1
    first = json.loads(json.dumps(report.as_json()))["flows"][0]
    contract = "local remote process direction rate_bps rtt_ns limit evidence advice"
    assert first.keys() >= set(contract.split())
    assert first["advice"][0].keys() == {"text", "command"}


def test_no_data_moved_is_said_only_when_none_did():
    for moved in (False, True):
        (line,) = display.report_lines(Report(3, 0, [], [], data_moved=moved))
        assert ("No data moved" in line) != moved

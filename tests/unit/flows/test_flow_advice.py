# SPDX-License-Identifier: GPL-2.0-only
"""What `flows` advises and prints. tests/kernel runs the commands, and measures their effect."""

import json
import re
import shlex
import sys

import pytest
from click.testing import CliRunner

from flow_recordings import MACHINE, flow_of, recorded_flows
from nostall.cli.sysctl.group import sysctl
from nostall.flows import display, remedies
from nostall.flows.limits import Cause
from nostall.flows.records import Memory
from nostall.flows.report import Report
from nostall.proc import owners
from nostall.proc.records import Namespace, Owner

FLOWS = recorded_flows()
CONTAINER = Namespace("docker:0123456789ab", "/proc/77/ns/net")
ID = "0123456789ab" + "c" * 52


def held_by(*causes):
    found = [flow for flow in FLOWS if flow.found.verdict.cause in causes]
    assert found
    return found


def with_buffers(flow, size):
    seen = flow.connection.observation
    rtt = seen.samples[-1].receiver_rtt_us
    samples = [
        sample._replace(
            receive_buffer=size,
            window_threshold=size // 2,
            window_scale=14,
            received=sample.at_us * size // 2 // rtt,
        )
        for sample in seen.samples
    ]
    return seen._replace(samples=samples, settings=seen.settings._replace(tcp_rmem=(1, 2, size)))


def sized(command, kernel, *options):
    words = shlex.split(command.partition(" > ")[0])
    assert words[:3] == ["nostall", "sysctl", "size"]
    host = ["--kernel", kernel, "--ram", "64GiB"]
    done = CliRunner().invoke(sysctl, [*words[2:], *host, *options], catch_exceptions=False)
    return int(re.search(r"(?m)^net.ipv4.tcp_rmem = .* (\d+)$", done.output)[1])


def test_every_verdict_has_a_next_step_and_only_a_sysctls_changes_one():
    for flow in FLOWS:
        cause, first = flow.found.verdict.cause, flow.advice[0]
        assert ("sysctl apply" in (first.command or "")) == cause.is_sysctl
        if not cause.is_sysctl and cause not in (Cause.UNKNOWN, Cause.LOSS):
            assert first.text.startswith("No sysctl on this host will help.")


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
@pytest.mark.parametrize("mib", [3, 6, 16, 32, 128])
def test_the_advised_size_at_least_doubles_the_buffer_or_is_withheld(kernel, mib):
    seen = with_buffers(held_by(Cause.TCP_RMEM)[0], mib << 20)
    (patched,) = flow_of(seen, MACHINE._replace(patched=True)).advice
    assert sized(patched.command, kernel, "--patched") >= 2 * mib << 20
    (unpatched,) = flow_of(seen).advice
    if mib <= 16:
        assert sized(unpatched.command, kernel, "--unpatched") >= 2 * mib << 20
    else:
        assert (unpatched.command, "several connections" in unpatched.text) == (None, True)


def test_a_containers_remedy_stays_out_of_the_hosts_files_unless_the_key_is_the_hosts():
    seen = held_by(Cause.TCP_RMEM)[0].connection.observation
    command = flow_of(seen, namespace=CONTAINER).advice[0].command
    assert command.endswith("| nsenter --net=/proc/77/ns/net sysctl -e -p -")
    seen = held_by(Cause.RMEM_MAX)[0].connection.observation
    command = flow_of(seen, MACHINE._replace(is_root=False), CONTAINER).advice[0].command
    assert command.endswith("&& sudo nostall sysctl apply 75-nostall-rmem_max.conf")
    locked_in = flow_of(seen, MACHINE._replace(host_namespace=None)).advice[0]
    assert locked_in.text.endswith("Run this on the host itself.")


def test_tcp_mem_is_never_raised_beyond_half_the_ram():
    for used in range(1, 64):
        memory = Memory(used << 30, (used << 29, used << 30, used << 31), True)
        command = remedies.more_tcp_memory(memory, MACHINE).command
        if "tcp_mem" in command:
            low, _, most = (int(n) * 4096 for n in command.split("'")[1].split()[2:])
            assert memory.used <= low < most <= MACHINE.ram // 2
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
    assert text.count("sysctl size") == 1
    first = json.loads(json.dumps(report.as_json()))["flows"][0]
    contract = "local remote process direction rate_bps rtt_ns limit evidence advice"
    assert first.keys() >= set(contract.split())
    assert first["advice"][0].keys() == {"text", "command"}

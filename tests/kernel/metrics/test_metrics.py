# SPDX-License-Identifier: GPL-2.0-only
"""The metrics of a real kernel, on any flavour."""

import contextlib
import re
import socket

import pytest

from nostall import metrics
from nostall.metrics import tcp
from nostall.proc import namespaces
from nostall.proc.records import Namespace
from nostall.process import run
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall_bench.tcp.peer import Peer
from nostall_bench.tcp.traffic import hostile
from sysctl_host import LOCAL, blank_host

PATCHED = live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists()


def values(samples):
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


@pytest.fixture
def container():
    run("ip", "netns", "add", "web")
    yield Namespace("web", "/run/netns/web")
    run("ip", "netns", "delete", "web")


def test_another_namespaces_counters_are_its_own(container):
    name = "nostall_tcp_prune_calls_total"
    before = values(tcp.of_host())[name,]
    with namespaces.entered(container), contextlib.closing(Peer()) as peer:
        hostile.run(peer, "overlaps", 1 << 20)
    assert values(tcp.of_other_namespaces())["nostall_netns_tcp_prune_calls_total", "web"] > 0
    assert values(tcp.of_host())[name,] == before


def test_memory_pressure_shows_while_it_lasts(container):
    before = values(tcp.of_host())
    tcp_mem = live.path_of("net.ipv4.tcp_mem")
    with live.temporarily(tcp_mem, "16 32 100000"), contextlib.ExitStack() as kept:
        with namespaces.entered(container):
            run("ip", "link", "set", "lo", "up")
            server = kept.enter_context(socket.create_server(("127.0.0.1", 0)))
            for _ in range(8):
                client = kept.enter_context(socket.create_connection(server.getsockname()))
                with contextlib.suppress(BlockingIOError):
                    client.send(bytes(4 << 20), socket.MSG_DONTWAIT)
        during = values([*tcp.of_host(), *tcp.of_other_namespaces()])
    assert [each["nostall_tcp_memory_pressure",] for each in (before, during)] == [0, 1]
    limit = during["nostall_tcp_memory_limit_bytes", "pressure"]
    assert during["nostall_tcp_memory_bytes",] > limit == 32 * 4096
    assert during["nostall_netns_tcp_memory_pressures_total", "web"] > 0


def test_it_gives_each_metric_of_the_dashboard_and_the_alerts(container):
    text = (metrics.shipped("dashboard.json") + metrics.shipped("alerts.yml")).decode()
    used = set(re.findall(r"nostall_\w+", text))
    with blank_host():
        (LOCAL / "a.conf").write_text("vm.swappiness = 7\nvm.dirty_ratio = lots\n")
        samples = [*metrics.collect(pytest.fail), *tcp.overflow_samples([], 0)]
    # test_sysctl_exports.py has a volume, and test_package_boots.py a packaged kernel.
    elsewhere = {"nostall_crypt_force_inline", "nostall_kernel_behind"}
    lacking = used - elsewhere - {sample.name for sample in samples}
    of_patch = {name for name in used if re.search("slices|collapse_limit", name)}
    assert lacking == (set() if PATCHED else of_patch)

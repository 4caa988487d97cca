# SPDX-License-Identifier: GPL-2.0-only
"""Each sysctl remedy as printed: alone, twice, in pairs, and through the loader of a boot."""

import contextlib
import itertools
import shlex
import socket

import pytest
from planted_troubles import TROUBLES, findings, listen, met

from nostall.flows import remedies, tunables
from nostall.flows.advice import advise
from nostall.flows.rules.limits import Cause
from nostall.flows.watching import sampling
from nostall.flows.watching.choosing import Selection
from nostall.proc import namespaces
from nostall.process import run
from nostall.sysctl.host import live
from operator_shell import run_as_printed
from sysctl_host import LOCAL, SYSTEMD, load, nostall, put_back, remove_files, values_of

QUICK = ("rmem_default", "neighbours")
# What the host's owner has set, too low or on purpose high, beside the troubles' own settings.
TUNED = {
    "net.ipv4.tcp_rmem": "8192 262144 1048576",
    "net.ipv4.tcp_wmem": "8192 65536 2097152",
    "net.ipv4.tcp_notsent_lowat": "65536",
    "net.ipv4.tcp_moderate_rcvbuf": "0",
    "net.ipv4.ip_local_reserved_ports": "30000-30010",
    "net.core.wmem_max": "1048576",
}
OF_FLOWS = (
    *(Cause.TCP_RMEM, Cause.TCP_WMEM, Cause.NO_AUTOTUNING),
    *(Cause.BLACK_HOLE, Cause.IDLE_RESTART, Cause.LOSS),
)


def set_live(settings):
    for key, value in settings.items():
        live.write(key.replace(".", "/"), value)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.long) for name in TROUBLES],
)
def test_a_trouble_is_found_and_its_remedy_ends_the_harm(host, name):
    trouble = TROUBLES[name]
    set_live(trouble.settings)
    seen, harm = met(trouble)
    (code, worst), *others = findings(seen).items()
    print(worst["evidence"], others, seen["unexplained"])
    assert (code, trouble.names in worst["evidence"]) == (trouble.code, True)
    # A squeezed socket also collapses its queue.
    assert {code for code, _ in others} <= ({"collapse"} if name == "tcp_mem" else set())
    assert seen["unexplained"] == {}
    run_as_printed(worst["advice"]["command"])
    seen, harm_left = met(trouble)
    print(f"remedy for {name}: {harm} to {harm_left}")
    assert (harm > 0, harm_left, findings(seen)) == (True, 0, {})


def printed_for_flows():
    """tests/kernel/flows plants these causes. Here a real connection is only said to have each."""
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(socket.create_connection(listen(stack, 1).getsockname()))
        client.send(b"?")
        watch = sampling.watch(0.5, Selection(), [namespaces.OWN])
    machine = remedies.this_machine(tunables.host_keys())
    for cause in OF_FLOWS:
        yield advise(watch.connections[0], cause, machine)[-1].command


def settings_of(command):
    words = shlex.split(command)
    named = dict(word.split("=") for word in words[words.index("apply") + 1 :])
    return {key.replace(".", "/"): value for key, value in named.items()}


def apply(command):
    """In this process, as Python is slow to start in the guest."""
    words = shlex.split(command)
    status, output = nostall(*words[words.index("sysctl") + 1 :])
    assert status == 0, output
    return output


def stored():
    return {file.name: file.read_bytes() for file in LOCAL.iterdir()}


@pytest.mark.long
def test_on_a_tuned_host_remedies_change_only_what_they_name_in_any_order_and_outlast_a_boot(host):
    run("modprobe", "tcp_bbr")
    commands = []
    for name, trouble in TROUBLES.items():
        set_live(TUNED | trouble.settings)
        if name != "bind":  # as for connect()
            commands.append(findings(met(trouble)[0])[trouble.code]["advice"]["command"])
        put_back(host)
    set_live(TUNED)
    commands += printed_for_flows()
    tuning = TUNED | {key: v for each in TROUBLES.values() for key, v in each.settings.items()}

    def tune():
        remove_files()
        (LOCAL / "60-ours.conf").write_text("".join(f"{k} = {v}\n" for k, v in tuning.items()))
        set_live(tuning)

    def boot():
        put_back(host)
        assert load(SYSTEMD) == 0

    # The kernel adds the default congestion control to this list by itself.
    paths = host.keys() - {"net/ipv4/tcp_allowed_congestion_control"}
    tune()
    tuned = values_of(paths)
    for command in commands:
        for path, value in settings_of(command).items():
            limits = zip(tuned[path].split(), value.split(), strict=True)
            if not any(word in path for word in ("port", "idle", "congestion")):
                assert all(int(old) <= int(new) for old, new in limits), command
    assert settings_of(commands[list(TROUBLES).index("connect")]) == {
        "net/ipv4/ip_local_reserved_ports": "30000-30010,50000",
        "net/ipv4/ip_local_port_range": "32768 65535",
    }

    # Each comes first, and twice, and then each other one is added to it alone.
    for number, first in enumerate(commands):
        put_back(tuned)
        tune()
        apply(first)
        files, alone = stored(), tuned | settings_of(first)
        assert "Nothing to change" in apply(first)
        assert (stored(), values_of(paths)) == (files, alone)
        others = commands[:number] + commands[number + 1 :]
        # Each pair once, in an order that alternates.
        for second in itertools.islice(
            itertools.cycle(others), number, number + len(commands) // 2
        ):
            apply(second)
            assert values_of(paths) == alone | settings_of(second), (first, second)
            boot()
            assert values_of(paths) == alone | settings_of(second), (first, second)
            for file in LOCAL.iterdir():
                file.write_bytes(files[file.name])
            put_back(alone)
    print(f"{len(commands)} remedies, each twice and in every pair")


@pytest.mark.long
def test_a_remedy_names_what_will_override_it(host):
    trouble = TROUBLES["backlog"]
    set_live(trouble.settings)
    (LOCAL / "zzz-last.conf").write_text("net.core.netdev_max_backlog = 8\n")
    advice = findings(met(trouble)[0])["backlog"]["advice"]
    assert "zzz-last.conf" in advice["text"]

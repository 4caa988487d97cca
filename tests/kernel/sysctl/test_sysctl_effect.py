# SPDX-License-Identifier: GPL-2.0-only
"""The value that takes effect: `all` against an interface, modules, and TuneD after the loader."""

import itertools
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from nostall.process import run
from nostall.sysctl import keys
from nostall.sysctl.audit import auditing
from nostall.sysctl.audit.rules.interfaces import combined
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import Target
from sysctl_host import FOLDERS, LOCAL, SYSCTL_CONF, SYSTEMD, blank_host, load

PROFILE = Path("/etc/tuned/mine/tuned.conf")
ROUTER = socket.inet_pton(socket.AF_INET6, "fe80::99")
ALL_NODES = socket.inet_pton(socket.AF_INET6, "ff02::1")


@pytest.fixture
def link(netns):
    commands = ["link add near type veth peer name far", "address add 192.0.2.1/24 dev near"]
    commands += [f"link set {name} up" for name in ("lo", "near", "far")]
    run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")


@pytest.mark.parametrize(
    ("key", "to", "source", "accepted_when"),
    [
        ("rp_filter", "192.0.2.1", "203.0.113.9", 0),
        ("accept_local", "192.0.2.1", "192.0.2.1", 1),
        ("route_localnet", "127.0.0.1", "192.0.2.9", 1),
    ],
)
def test_all_and_the_interface_combine_as_we_say(link, key, to, source, accepted_when):
    rule = keys.all_and_interface()[f"net/ipv4/conf/*/{key}"]
    for of_all, own in itertools.product((0, 1), repeat=2):
        live.write(f"net/ipv4/conf/all/{key}", str(of_all))
        live.write(f"net/ipv4/conf/near/{key}", str(own))
        live.write("net/ipv4/route/flush", "1")
        lookup = ["ip", "route", "get", to, "from", source, "iif", "near"]
        accepted = not subprocess.run(lookup, capture_output=True).returncode
        assert accepted == (combined(rule, of_all, own) == accepted_when), (of_all, own)


def learns_a_default_route(patience):
    """Advertise a router to the interface `near`."""
    body = struct.pack("!BBHBBHII", 134, 0, 0, 64, 0, 1800, 0, 0)
    covered = ROUTER + ALL_NODES + struct.pack("!II", len(body), 58) + body
    checksum = -sum(struct.unpack(f"!{len(covered) // 2}H", covered)) % 0xFFFF
    header = struct.pack("!IHBB", 6 << 28, len(body), 58, 255) + ROUTER + ALL_NODES
    packet = header + body[:2] + struct.pack("!H", checksum) + body[4:]
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as wire:
        for _ in range(patience):
            wire.sendto(packet, ("far", 0x86DD, 0, 0, bytes.fromhex("333300000001")))
            time.sleep(0.1)
            if ROUTER.hex() in Path("/proc/thread-self/net/ipv6_route").read_text():
                return True
    return False


def test_a_router_loses_its_default_route_whatever_all_accept_ra_is(link):
    assert learns_a_default_route(patience=100)
    live.write("net/ipv6/conf/all/accept_ra", "2")
    live.write("net/ipv6/conf/all/forwarding", "1")
    assert not learns_a_default_route(patience=3)
    live.write("net/ipv6/conf/near/accept_ra", "2")
    assert learns_a_default_route(patience=100)


def test_only_ipv4s_default_reaches_an_interface_that_is_there(link):
    for family in ("ipv4", "ipv6"):
        live.write(f"net/{family}/conf/default/accept_redirects", "0")
    assert live.read("net/ipv4/conf/far/accept_redirects") == "0"
    assert live.read("net/ipv6/conf/far/accept_redirects") == "1"


def test_an_alias_loads_a_module_in_time_unless_it_is_blacklisted():
    key = "sunrpc.tcp_slot_table_entries"
    if load(["modprobe", "--dry-run", "--first-time", "sunrpc"]):
        pytest.skip("this kernel has no sunrpc module, or has it loaded")
    listed, denied = Path("/run/modules-load.d/rpc.conf"), Path("/etc/modprobe.d/rpc.conf")
    listed.parent.mkdir(exist_ok=True)
    listed.write_text("fs-rpc_pipefs\n")
    try:
        with blank_host():
            (LOCAL / "a.conf").write_text(f"{key} = 128\n")
            for text, expected in (("blacklist sunrpc\n", None), ("", "128")):
                denied.write_text(text)
                predicted = auditing.audit(Target()).settings[key].next_boot
                load(["/lib/systemd/systemd-modules-load"])
                load(SYSTEMD)
                path = key.replace(".", "/")
                assert predicted == live.read_all([path]).get(path) == expected
    finally:
        listed.unlink()
        load(["modprobe", "--remove", "sunrpc"])


@pytest.mark.long
def test_after_real_tuned_the_kernel_holds_what_audit_says():
    unpacked = Path(sys.prefix, "unpacked")
    if not (tuned := unpacked / "usr/sbin/tuned").exists():
        pytest.skip("no tuned: `make dev` unpacks it on Debian 12")
    files = {
        LOCAL / "10-mine.conf": "tcp_fin_timeout = 11, tcp_retries2 = 11, tcp_retries1 = 11",
        FOLDERS[3] / "50-vendor.conf": "tcp_fin_timeout = 22, tcp_synack_retries = 2, tcp_frto = 1",
        LOCAL / "60-same.conf": "tcp_keepalive_probes = 3",
        FOLDERS[1] / "60-same.conf": "tcp_keepalive_probes = 4",
        SYSCTL_CONF: "tcp_retries1 = 5",
        PROFILE: "tcp_retries2 = 7, tcp_synack_retries = >4, tcp_frto = >0",
    }
    with blank_host():
        for file, lines in files.items():
            file.parent.mkdir(exist_ok=True)
            text = "".join(f"net.ipv4.{line}\n" for line in lines.split(", "))
            file.write_text("[sysctl]\n" * (file == PROFILE) + text)
        Path("/etc/tuned/tuned-main.conf").write_text("daemon = 0\ndynamic_tuning = 0\n")
        Path("/etc/tuned/active_profile").write_text("mine\n")
        settings = auditing.audit(Target()).settings
        load(SYSTEMD)
        libraries = {"PYTHONPATH": str(unpacked / "usr/lib/python3/dist-packages")}
        run("/usr/bin/python3", tuned, "--no-dbus", "--profile", "mine", env=libraries)
        predicted = {name: each.next_boot for name, each in settings.items() if ".tcp_" in name}
        assert predicted == {name: live.read(name.replace(".", "/")) for name in predicted}
        assert sorted(predicted.values()) == ["1", "11", "11", "4", "4", "5"]

# SPDX-License-Identifier: GPL-2.0-only
"""A long, fast path inside one machine: sender, router and receiver namespaces."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nostall import process
from nostall_bench.run import leftovers

# Documentation ranges (RFC 5737 and 3849), on links that lead nowhere else.
SENDER_ADDRESS = "192.0.2.2"
RECEIVER_ADDRESS = "198.51.100.2"
SENDER_ADDRESS_V6 = "2001:db8:1::2"
RECEIVER_ADDRESS_V6 = "2001:db8:2::2"
JUMBO_MTU = 9000
# More than any window, so that the router delays packets and never drops one.
NETEM_PACKETS = 1_000_000
# Packets arrive in batches, as with a network card that moderates its interrupts. Otherwise each
# costs a timer and two wake-ups, and one emulated CPU cannot fill the path.
SLOTS_PER_RTT = 300


@dataclass(frozen=True)
class Namespace:
    name: str

    def command(self, *words: process.Argument) -> list[process.Argument]:
        return ["ip", "netns", "exec", self.name, *words]

    def run(self, *words: process.Argument, stdin: str = "") -> str:
        return process.run(*self.command(*words), stdin=stdin)

    def python(self, *words: process.Argument) -> Any:
        """The JSON that one of our programs prints there."""
        return json.loads(self.run(sys.executable, "-P", *words))

    def ip(self, *commands: str) -> None:
        process.run("ip", "-netns", self.name, "-batch", "-", stdin="\n".join(commands) + "\n")

    def tcp_counters(self) -> dict[str, int]:
        counters = json.loads(self.run("nstat", "--ignore", "--noupdate", "--zeros", "--json"))
        return {name: n for name, n in counters["kernel"].items() if name.startswith("Tcp")}


@contextlib.contextmanager
def namespace(role: str) -> Iterator[Namespace]:
    name = f"nostall-{os.getpid()}-{role}"
    process.run("ip", "netns", "add", name)
    with leftovers.undone_by("ip", "netns", "delete", name):
        yield Namespace(name)


@dataclass(frozen=True)
class Network:
    sender: Namespace
    router: Namespace
    receiver: Namespace

    def provoke(self, features: Sequence[str] = ("tso", "gso", "sg")) -> None:
        """Make each packet cost the receiver more memory than its window allowed for."""
        self.sender.ip("link set eth0 gso_max_segs 1")
        switches = (word for feature in features for word in (feature, "off"))
        self.sender.run("ethtool", "--features", "eth0", *switches)

    def use_jumbo_frames(self) -> None:
        """veth would pass 64 KiB packets whole, whatever the MTU. A wire does not."""
        self.sender.ip(f"link set eth0 gso_max_segs 1 mtu {JUMBO_MTU}")
        self.receiver.ip(f"link set eth0 mtu {JUMBO_MTU}")
        self.router.ip(*(f"link set to-{end} mtu {JUMBO_MTU}" for end in ("sender", "receiver")))

    def drop_path_mtu(self) -> None:
        """As after a reroute: the sender learns of it from ICMP."""
        self.router.ip(f"route add {RECEIVER_ADDRESS}/32 dev to-receiver mtu lock 1500")

    def reorder(self, percent: float) -> None:
        """Let a share of the packets overtake those of the last millisecond."""
        self.sender.run(*_netem("eth0"), "delay", "1ms", "reorder", f"{percent}%")


def _netem(link: str, packets: int = NETEM_PACKETS) -> list[process.Argument]:
    return ["tc", "qdisc", "add", "dev", link, "root", "netem", "limit", packets]


@contextlib.contextmanager
def long_path(
    rtt_ms: float,
    rate_mbit: int,
    *,
    loss_percent: float = 0,
    ipv6: bool = False,
    queue_packets: int = NETEM_PACKETS,
) -> Iterator[Network]:
    ends = (SENDER_ADDRESS_V6, RECEIVER_ADDRESS_V6) if ipv6 else (SENDER_ADDRESS, RECEIVER_ADDRESS)
    prefix = "/64 nodad" if ipv6 else "/24"
    with (
        namespace("sender") as sender,
        namespace("router") as router,
        namespace("receiver") as receiver,
    ):
        for link, end, address, loss in (
            ("to-sender", sender, ends[0], 0),
            ("to-receiver", receiver, ends[1], loss_percent),
        ):
            gateway = address.removesuffix("2") + "1"
            router.ip(
                f"link add {link} type veth peer name eth0 netns {end.name}",
                f"address add {gateway}{prefix} dev {link}",
                f"link set {link} up",
            )
            end.ip(
                f"address add {address}{prefix} dev eth0",
                "link set eth0 up",
                f"route add default via {gateway}",
            )
            router.run(
                *(*_netem(link, queue_packets), "delay", f"{round(rtt_ms * 500)}us"),
                *("rate", f"{rate_mbit}mbit", "loss", f"{loss}%"),
                *("slot", f"{round(rtt_ms * 1000 / SLOTS_PER_RTT)}us"),
            )
        router.run("sysctl", "net.ipv6.conf.all.forwarding=1" if ipv6 else "net.ipv4.ip_forward=1")
        # Read ethtool from disk now, or the provocation would come late.
        sender.run("ethtool", "--show-features", "eth0")
        yield Network(sender, router, receiver)

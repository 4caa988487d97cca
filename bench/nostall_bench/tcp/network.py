# SPDX-License-Identifier: GPL-2.0-only
"""A long, fast path inside one machine: sender, router and receiver namespaces."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass

from nostall import process

# Documentation ranges (RFC 5737), on links that lead nowhere else.
SENDER_ADDRESS = "192.0.2.2"
RECEIVER_ADDRESS = "198.51.100.2"
# More than any window, so that the router delays packets and never drops one.
NETEM_PACKETS = 1_000_000


@dataclass(frozen=True)
class Namespace:
    name: str

    def command(self, *words: process.Argument) -> list[process.Argument]:
        return ["ip", "netns", "exec", self.name, *words]

    def run(self, *words: process.Argument, stdin: str = "") -> str:
        return process.run(*self.command(*words), stdin=stdin)

    def ip(self, *commands: str) -> None:
        process.run("ip", "-netns", self.name, "-batch", "-", stdin="\n".join(commands) + "\n")

    def tcp_counters(self) -> dict[str, int]:
        counters = json.loads(self.run("nstat", "--ignore", "--noupdate", "--zeros", "--json"))
        return {name: n for name, n in counters["kernel"].items() if name.startswith("Tcp")}


@contextlib.contextmanager
def namespace(role: str) -> Iterator[Namespace]:
    name = f"nostall-{os.getpid()}-{role}"
    process.run("ip", "netns", "add", name)
    try:
        yield Namespace(name)
    finally:
        process.run("ip", "netns", "delete", name)


@dataclass(frozen=True)
class Network:
    sender: Namespace
    router: Namespace
    receiver: Namespace

    def provoke(self) -> None:
        """Make each packet cost the receiver more memory than its window allowed for."""
        self.sender.ip("link set eth0 gso_max_segs 1")
        self.sender.run("ethtool", "--features", "eth0", "tso", "off", "gso", "off", "sg", "off")


@contextlib.contextmanager
def long_path(rtt_ms: float, rate_mbit: int) -> Iterator[Network]:
    with (
        namespace("sender") as sender,
        namespace("router") as router,
        namespace("receiver") as receiver,
    ):
        for link, end, address in (
            ("to-sender", sender, SENDER_ADDRESS),
            ("to-receiver", receiver, RECEIVER_ADDRESS),
        ):
            gateway = address.removesuffix("2") + "1"
            router.ip(
                f"link add {link} type veth peer name eth0 netns {end.name}",
                f"address add {gateway}/24 dev {link}",
                f"link set {link} up",
            )
            end.ip(
                f"address add {address}/24 dev eth0",
                "link set eth0 up",
                f"route add default via {gateway}",
            )
            router.run(
                *("tc", "qdisc", "add", "dev", link, "root", "netem", "limit", NETEM_PACKETS),
                *("delay", f"{round(rtt_ms * 500)}us", "rate", f"{rate_mbit}mbit"),
            )
        router.run("sysctl", "net.ipv4.ip_forward=1")
        # Read ethtool from disk now, or the provocation would come late.
        sender.run("ethtool", "--show-features", "eth0")
        yield Network(sender, router, receiver)

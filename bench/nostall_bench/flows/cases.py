# SPDX-License-Identifier: GPL-2.0-only
"""The limits that can be planted on a connection, what each should be called, and random cases."""

import random
from collections.abc import Iterator
from typing import NamedTuple

ANY_PROGRAM = ("python", "curl", "http2", "ssh", "iperf3")
SSH_WINDOW = 2 << 20
MOST_MBIT = 4


class Kind(NamedTuple):
    """The right `limit` at each end. None stands for any that blames nothing on the host."""

    sender: str | None
    receiver: str | None
    least_in_flight: int = 0  # the bytes that the path must hold for the limit to bite
    fills_path: bool = False
    programs: tuple[str, ...] = ("python",)


KINDS = {
    "tcp_rmem": Kind("peer-window", "receive-buffer", 120_000, programs=ANY_PROGRAM),
    "no-autotuning": Kind("peer-window", "receive-buffer", 350_000),
    "tcp_wmem": Kind("send-buffer", "peer", 120_000, programs=ANY_PROGRAM),
    "SO_RCVBUF": Kind("peer-window", "socket-option", 120_000),
    "SO_SNDBUF": Kind("socket-option", "peer", 120_000, programs=("python", "curl")),
    "rmem_max": Kind("peer-window", "socket-option", 1_200_000),
    "wmem_max": Kind("socket-option", "peer", 1_200_000),
    "no-scaling": Kind("window-scaling", "window-scaling", 200_000, programs=ANY_PROGRAM),
    "slow-reader": Kind("peer-window", "slow-reader"),
    "slow-writer": Kind("slow-writer", "peer", programs=("python", "curl", "http2", "iperf3")),
    # Both ends share one tcp_mem. Past its first field send buffers stop growing, and past its
    # second the receiver shuts its window further than that.
    "tcp_mem-low": Kind("memory-pressure", "peer", 350_000),
    "tcp_mem": Kind("peer-window", "memory-pressure", 120_000),
    "cgroup": Kind("memory-pressure", "peer", 10_000_000),
    "loss": Kind("loss", "peer", 100_000, programs=ANY_PROGRAM),
    "SO_MAX_PACING_RATE": Kind("pacing", "peer"),
    "fq-maxrate": Kind("pacing", "peer"),
    "tbf": Kind("shaper", "peer", programs=ANY_PROGRAM),
    "htb": Kind("shaper", "peer", programs=ANY_PROGRAM),
    "netem": Kind("shaper", "peer", programs=ANY_PROGRAM),
    "cpu-quota": Kind("cpu", "peer"),
    "http2-window": Kind("program-window", "program-window", 200_000, programs=("http2",)),
    "ssh-window": Kind("program-window", "program-window", 3 * SSH_WINDOW, programs=("ssh",)),
    "backlog": Kind("host-drops", "host-drops", 100_000, programs=ANY_PROGRAM),
    "black-hole": Kind("mtu", None, programs=("python", "curl", "iperf3")),
    "nagle": Kind("nagle", None),
    "idle-restart": Kind("idle-restart", None, 200_000),
    "short-with-loss": Kind("loss", None, programs=("python", "curl")),
    "path": Kind("path", "peer", fills_path=True, programs=ANY_PROGRAM),
    "path-with-lowat": Kind("path", "peer", fills_path=True),
    # Traps: a buffer is at its maximum, and a larger one would only lengthen the path's queue.
    "path-at-tcp_rmem": Kind("path", "peer", 30_000, fills_path=True, programs=ANY_PROGRAM),
    "path-at-tcp_wmem": Kind("path", "peer", 30_000, fills_path=True, programs=ANY_PROGRAM),
    "bursts": Kind(None, None),
    "starting": Kind(None, None, 350_000),
    "short": Kind("round-trips", None, programs=("python", "curl")),
    "conversation": Kind(None, None),
}


class Case(NamedTuple):
    kind: str
    rtt_ms: int = 100
    rate_mbit: int = 100
    congestion: str = "cubic"
    share: float = 0.2  # of the path, that the limit should leave
    jitter: float = 0  # of the delay
    ipv6: bool = False
    program: str = "python"
    earlier_rtt: float = 1  # of the round trip, when the connection began
    cross_traffic: float = 0  # of the path's rate

    @property
    def rate(self) -> int:
        return self.rate_mbit * 125_000

    @property
    def in_flight(self) -> int:
        return self.rate * self.rtt_ms // 1000

    @property
    def small_buffer(self) -> int:
        return min(max(round(self.in_flight * self.share), 32768), 6 << 20) & ~1023

    @property
    def slow_rate(self) -> int:
        return min(round(self.rate * self.share), 8_000_000)

    @property
    def settling_seconds(self) -> float:
        return 0 if self.kind == "starting" else 1 + 16 * self.rtt_ms / 1000

    def is_reached_at(self, rate: float) -> bool:
        """Whether a flow at this rate was held down by what was planted, or did fill the path."""
        share = rate / self.rate / (1 - self.cross_traffic)
        return share > 0.7 if KINDS[self.kind].fills_path else share < 0.7


class Question(NamedTuple):
    """A kind, the end at which `doctor` is asked, and the findings of which it must give one."""

    kind: str
    end: str
    codes: tuple[str, ...] = ()


# What else a case brings about.
ALSO_TRUE = {"cpu-quota": ("pressure",), "short-with-loss": ("syn-loss",)}
# One round. A third are healthy.
QUESTIONS = (
    *[Question("tcp_rmem", "receiver", ("slow-flows",))] * 3,
    *[Question("tcp_wmem", "sender", ("slow-flows",))] * 3,
    Question("SO_RCVBUF", "receiver", ("slow-flows",)),
    Question("SO_SNDBUF", "sender", ("slow-flows",)),
    *(Question(shaper, "sender", ("qdisc",)) for shaper in ("tbf", "htb", "netem")),
    Question("cpu-quota", "sender", ("cgroup-cpu",)),
    *(Question("http2-window", end, ("program-window",)) for end in ("sender", "receiver")),
    Question("backlog", "receiver", ("backlog",)),
    Question("loss", "sender", ("loss",)),
    Question("short-with-loss", "sender", ("loss",)),
    Question("black-hole", "sender", ("mtu",)),
    Question("nagle", "sender", ("nagle",)),
    Question("idle-restart", "sender", ("idle-restart",)),
    *[Question("path", "sender")] * 3,
    Question("path", "receiver"),
    Question("path-at-tcp_rmem", "receiver"),
    Question("path-at-tcp_wmem", "sender"),
    *[Question("slow-writer", "sender")] * 2,
    Question("short", "sender"),
    Question("conversation", "sender"),
)


def draw(chance: random.Random, name: str) -> Case:
    """The flow itself stays slow, since each packet is emulated."""
    kind = KINDS[name]
    while True:
        case = Case(
            name,
            rtt_ms=chance.choice((40, 60, 90, 130, 200)),
            rate_mbit=chance.choice((2, 3, 4) if kind.fills_path else (6, 8, 10, 15, 20, 30)),
            # BBR does not start again after an idle time.
            congestion=chance.choice(("cubic", "cubic" if name == "idle-restart" else "bbr")),
            share=round(chance.uniform(0.1, 0.33), 2),
            jitter=chance.choice((0, 0.1, 0.25, 0.5)),
            ipv6=chance.random() < 0.35,
            program=chance.choice(kind.programs),
            earlier_rtt=chance.choice((1, 1, 1, 0.4, 0.6, 1.5)),
            cross_traffic=chance.choice((0, 0, 0.1, 0.2)),
        )
        load = case.rate_mbit * (1 if kind.fills_path else case.share + case.cross_traffic)
        if case.in_flight >= kind.least_in_flight and load <= MOST_MBIT:
            return case


def generate(seed: int, rounds: int) -> Iterator[tuple[Question, Case]]:
    chance = random.Random(seed)
    for question in QUESTIONS * rounds:
        yield question, draw(chance, question.kind)

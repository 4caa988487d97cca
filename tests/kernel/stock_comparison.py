# SPDX-License-Identifier: GPL-2.0-only
"""One seeded sequence of segments, with the limit at 0 and again with it on."""

import contextlib
import random
import socket
from dataclasses import dataclass, field

import sockmap
from nostall.process import run
from nostall_bench.tcp.peer import MSS
from scripted_peer import Connection, counters, own_namespace, set_limit, set_sysctl
from segment_script import Script

SMALL_BUFFERS = (140 << 10, 200 << 10, 400 << 10, 1 << 20)
LARGEST_SEGMENT = 65_400  # an IP packet holds that, and the script's overlap
# "overflows" grows the buffer only when it overflows. "rate" also follows the reader's speed,
# which only the instruction clock repeats.
TUNINGS = ("fixed", "overflows", "rate")


@dataclass(frozen=True)
class Setting:
    limit: int
    tuning: str
    largest_buffer: int
    behind_sockmap: bool

    @classmethod
    def random(cls, choose, tunings):
        return cls(
            choose.choice([1, 1, 1, 80 << 10, 300 << 10]),
            choose.choice(["fixed", *tunings]),
            choose.choice([*SMALL_BUFFERS, 512 << 20]),
            choose.random() < 0.25 and sockmap.AVAILABLE,
        )


@dataclass
class Outcome:
    moves: list = field(default_factory=list)
    # Before the first move and after each.
    accepted: list = field(default_factory=list)
    # The same for the right edge of the window that was offered last.
    edges: list = field(default_factory=list)
    peak: int = 0
    counters: dict = field(default_factory=dict)


class Recorder(Connection):
    """Keeps each move that changes the socket, and what came of it."""

    def __init__(self, setting):
        super().__init__()
        self.setting, self.outcome, self.stack = setting, None, contextlib.ExitStack()
        # A delayed ACK would offer a window at a time that differs between the runs.
        run("ip", "route", "add", "192.0.2.2", "dev", "peer", "quickack", "1")
        set_sysctl("tcp_moderate_rcvbuf", int(setting.tuning == "rate"))
        set_sysctl("tcp_rmem", f"8192 131072 {setting.largest_buffer}")

    def begin(self):
        if self.setting.behind_sockmap:
            self.stack.enter_context(sockmap.holding(self.socket))
        self.outcome = Outcome(accepted=[self.accepted], edges=[0])
        self.unit = self.window_unit

    def close(self):
        self.stack.close()
        super().close()

    def make(self, move):
        match move:
            case "connect", *arguments:
                self.connect(*arguments)
                self.begin()
            case "send", offset, length, window:
                self.window = window
                self.send(offset, length)
            case "read", position:
                wanted = min(position, self.accepted)
                while self.read_so_far < wanted and self.read(wanted - self.read_so_far):
                    pass
            case "buffer", size:
                self.set_buffer(size)
            case "shrink", allowed:
                set_sysctl("tcp_shrink_window", allowed, if_present=True)
        self.outcome.moves.append(move)
        self.outcome.accepted.append(self.accepted)
        self.outcome.edges.append(self.edge())
        self.outcome.peak = max(self.outcome.peak, self.memory)

    def edge(self):
        if not (acks := self.replies()):
            return self.outcome.edges[-1]
        return (acks[-1].ack - self.first_sequence) % 2**32 + acks[-1].window * self.unit

    def set_buffer(self, size):
        if self.setting.tuning == "fixed":
            super().set_buffer(size)

    def check(self, data):
        # Any kernel's sockmap delivers overlapping bytes twice.
        if not (self.outcome and self.setting.behind_sockmap):
            super().check(data)


class RecordedScript(Script):
    small = False

    def connect(self, buffer, *arguments):
        self.peer.make(("connect", buffer // 2, *arguments))

    def send(self, offset, length):
        window = self.peer.window ^ (self.choose.random() < 0.3)
        self.peer.make(("send", offset, length, window))

    def flood(self):
        """Runs of small segments, which overflow the smaller buffers."""
        self.small = True
        for _ in range(3):
            self.choose.choice([self.in_order, self.in_order, self.beyond_a_hole])()
            self.check()
        self.small = False

    def longest_segment(self):
        if self.small:
            return self.choose.choice([8, 400, 1400])
        return self.choose.choice([1, 8, 100, 100, 1400, 3500, MSS, LARGEST_SEGMENT])

    def read(self):
        size = self.choose.randint(1, self.choose.choice([10, 5000, 100_000, 1 << 20]))
        self.peer.make(("read", min(self.peer.read_so_far + size, self.accepted)))

    def change_buffer(self):
        self.peer.make(("buffer", self.choose.choice(SMALL_BUFFERS)))

    def change_window_policy(self):
        self.peer.make(("shrink", self.choose.randint(0, 1)))

    def change_limit(self):
        pass

    def peek(self):
        pass

    def check(self):
        self.accepted = self.peer.accepted


@contextlib.contextmanager
def recorder(setting, limit):
    with own_namespace(), contextlib.closing(Recorder(setting)) as peer:
        # The socket was made before tcp_rmem was set.
        peer.socket.close()
        peer.socket = socket.socket()
        peer.socket.setblocking(False)
        set_limit(limit)
        yield peer
        peer.outcome.counters = counters()


def both_ways(seed, tunings, steps=16):
    """The setting, and the outcomes with the limit off and on."""
    choose = random.Random(seed)
    setting = Setting.random(choose, tunings)
    with recorder(setting, 0) as stock:
        script = RecordedScript(stock, choose)
        script.change_window_policy()
        for step in range(steps):
            (script.step if step % 8 else script.flood)()
    with recorder(setting, setting.limit) as ours:
        for move in stock.outcome.moves:
            ours.make(move)
    return setting, stock.outcome, ours.outcome


def refusals(stock, ours):
    """The segments that were in order for both, and that only the stock path took.

    Each comes with whether it began in our window, as those of any real sender do.
    """
    return [
        (index, move, move[1] < ours.edges[index] > ours.accepted[index])
        for index, move in enumerate(stock.moves)
        if move[0] == "send"
        and all(move[1] <= each.accepted[index] < move[1] + move[2] for each in (stock, ours))
        and ours.accepted[index + 1] < move[1] + move[2] <= stock.accepted[index + 1]
    ]

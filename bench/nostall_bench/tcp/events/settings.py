# SPDX-License-Identifier: GPL-2.0-only
"""The events, what can be asked of them, and a run of one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, NotRequired, TypedDict

from nostall_bench.harness import Settings
from nostall_bench.net.tuning import FOOTPRINT
from nostall_bench.run.rounds import in_turn
from nostall_bench.schema import Count, Positive

SUITE = "events"
COLUMNS = ("off", "ours")
WINDOWS_MIB = (16, 128, 512)


class Event(NamedTuple):
    words: str
    # With the limit on, one of these TcpExt counters rises if the event reached its path.
    paths: tuple[str, ...] = ()
    # A flow between two real sockets. Otherwise the other end is the scripted peer.
    flow: bool = False


_DRAIN, _ACKED = "TCPCollapseOfoDrain", "TCPCollapsePurgeAcked"
_RECEIVE, _SEND = "TCPCollapsePurgeReceive", "TCPCollapsePurgeSend"
EVENTS = {
    "loss": Event("One loss", (_DRAIN, _ACKED), flow=True),
    "burst": Event("A burst of loss", (_DRAIN, _ACKED), flow=True),
    "outage": Event("An outage, and its timeout", flow=True),
    "exit": Event("A reader exits with data unread", (_RECEIVE,), flow=True),
    "reset": Event("A reset in full flight", (_SEND,), flow=True),
    "fill": Event("A hole fills under a network card's packets", (_DRAIN,)),
    "ack": Event("The ACK that follows a loss", (_ACKED,)),
    "purge": Event("A reset purges the write queue", (_SEND,)),
    "fill-tun": Event("A hole fills under packets that cannot coalesce, provoked", (_DRAIN,)),
    "close-tun": Event("close() with such packets unread, provoked", (_RECEIVE,)),
    "fin": Event("A FIN under one-byte packets, provoked", ("TCPCollapsePurgeOfo",)),
    "cover": Event("One packet covers 65,000, provoked", ("TCPCollapseOfoPacked",)),
    "cover-gaps": Event(
        "One packet covers 32,500 with gaps, provoked", ("TCPCollapsePurgeCovered",)
    ),
    "collapse": Event("A whole collapse at the limit, provoked", ("TCPRcvCollapsed",)),
}


@dataclass(frozen=True)
class Case:
    event: str
    window_mib: int
    column: str
    limit: int


# A collapse is as large as the limit, whatever the window.
ROWS = {
    f"{event}-{mib}" if mib else event: (event, mib)
    for event in EVENTS
    for mib in ((0,) if event == "collapse" else WINDOWS_MIB)
}


@dataclass(frozen=True)
class EventSettings(Settings):
    harness: ClassVar[str] = "tcp-events"
    footprint: ClassVar[str] = FOOTPRINT
    amounts: ClassVar[Collection[str]] = ("cases",)

    cases: Sequence[Case]

    @classmethod
    def for_rows(
        cls, rows: Sequence[str], columns: Sequence[str], limit: int, repeats: int = 1
    ) -> "EventSettings":
        return cls(
            [
                Case(*ROWS[row], column, limit)
                for repeat in range(repeats)
                for row in rows
                for column in in_turn(columns, repeat)
            ]
        )

    def planned_runs(self, cpus: int, skipped: Collection[str]) -> int:
        return sum(case.column not in skipped for case in self.cases)

    @property
    def load_seconds(self) -> int:
        return sum(2 + case.window_mib // 32 for case in self.cases)

    def split(self, most: int) -> list["EventSettings"]:
        count = min(most, len(self.cases))
        return [EventSettings(self.cases[number::count]) for number in range(count)]


class Timings(TypedDict):
    """The longest that each end held the CPU. The scripted peer's end has none."""

    receiver_ns: NotRequired[Count]
    sender_ns: NotRequired[Count]
    goodput_mbit: NotRequired[Positive]


class Run(Timings):
    event: str
    window_mib: int
    column: str
    limit: int
    # Of both ends together.
    counters: dict[str, int]

# SPDX-License-Identifier: GPL-2.0-only
"""The events, what can be asked of them, and a run of one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple, NotRequired, TypedDict

from nostall_bench.harness import Settings
from nostall_bench.net.tuning import FOOTPRINT
from nostall_bench.run.rounds import in_turn
from nostall_bench.schema import ADDED_LATER, Count, Positive

SUITE = "events"
COLUMNS = ("off", "ours")
WINDOWS_MIB = (16, 128, 512)
# A larger one does not fit in the memory of User-Mode Linux.
REAL_CPU_WINDOWS_MIB = (16, 128)
REAL_CPU_REPEATS = 3
# Of the events that happen to a flow.
RATE_MBIT, SENDER_PORT = 5000, 5302


def round_trip_seconds(window: int) -> float:
    """The path holds just that window."""
    return window * 8 / RATE_MBIT / 1e6


class Event(NamedTuple):
    words: str
    # With the limit on, one of these TcpExt counters rises if the event reached its path.
    # With none, the limit does not bound it.
    paths: tuple[str, ...] = ()
    # A flow between two real sockets. Otherwise the other end is the scripted peer.
    flow: bool = False
    windows_mib: tuple[int, ...] = WINDOWS_MIB


_PACKED, _ACKED = "TCPCollapseOfoPacked", "TCPCollapsePurgeAcked"
_RECEIVE, _SEND = "TCPCollapsePurgeReceive", "TCPCollapsePurgeSend"
_AT_THE_SENDER = {
    "ack-all": Event("One ACK of the whole window", (_ACKED,)),
    "purge": Event("A reset purges the write queue", (_SEND,)),
    "sack": Event("One SACK of the whole window"),
    "rack": Event("RACK finds the whole window lost"),
    "timeout": Event("A timeout marks the whole window lost"),
}
EVENTS = {
    "loss": Event("One loss", (_ACKED,), flow=True),
    "burst": Event("A burst of loss", (_ACKED,), flow=True),
    "outage": Event("An outage, and its timeout", flow=True),
    "exit": Event("A reader exits with data unread", (_RECEIVE,), flow=True),
    "reset": Event("A reset in full flight", (_SEND,), flow=True),
    "fill": Event("A hole fills under a network card's packets"),
    "ack": Event("The ACK that follows a loss", (_ACKED,)),
    **_AT_THE_SENDER,
    **{
        f"{name}-small": event._replace(
            words=f"{event.words}, after 1000-byte writes", windows_mib=REAL_CPU_WINDOWS_MIB
        )
        for name, event in _AT_THE_SENDER.items()
    },
    "overflow": Event("The buffer overflows, provoked", ("TCPCollapseSlice",)),
    "fill-tun": Event("A hole fills under packets that cannot coalesce, provoked", (_PACKED,)),
    "close-tun": Event("close() with such packets unread, provoked", (_RECEIVE,)),
    "fin": Event("A FIN under one-byte packets, provoked", ("TCPCollapsePurgeOfo",)),
    "cover": Event("One packet covers 65,000, provoked", (_PACKED,)),
    "cover-gaps": Event("One packet covers 32,500 with gaps, provoked"),
    # It is as large as the limit, whatever the window.
    "collapse": Event(
        "A whole collapse at the limit, provoked", ("TCPRcvCollapsed",), windows_mib=(0,)
    ),
}


@dataclass(frozen=True)
class Case:
    event: str
    window_mib: int
    column: str
    limit: int


ROWS = {
    f"{name}-{mib}" if mib else name: (name, mib)
    for name, event in EVENTS.items()
    for mib in event.windows_mib
}
# A system call is slow there, so a flow would not fill its window.
REAL_CPU_ROWS = [
    row
    for row, (name, mib) in ROWS.items()
    if not EVENTS[name].flow and mib <= max(REAL_CPU_WINDOWS_MIB)
]


@dataclass(frozen=True)
class EventSettings(Settings):
    harness: ClassVar[str] = "tcp-events"
    footprint: ClassVar[str] = FOOTPRINT
    amounts: ClassVar[Collection[str]] = ("cases",)

    cases: Sequence[Case]
    real_cpu: Annotated[bool, ADDED_LATER] = False

    @classmethod
    def for_rows(
        cls,
        rows: Sequence[str],
        columns: Sequence[str],
        limit: int,
        repeats: int = 1,
        real_cpu: bool = False,
    ) -> "EventSettings":
        return cls(
            [
                Case(*ROWS[row], column, limit)
                for repeat in range(repeats)
                for row in rows
                for column in in_turn(columns, repeat)
            ],
            real_cpu,
        )

    @property
    def in_user_mode_linux(self) -> bool:
        return self.real_cpu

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

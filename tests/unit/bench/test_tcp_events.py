# SPDX-License-Identifier: GPL-2.0-only
"""What `bench tcp --suite events` runs, and what it concludes."""

import click
import pytest

from nostall_bench.tcp import command
from nostall_bench.tcp.events import scripted, summary
from nostall_bench.tcp.events.settings import EVENTS, Case

ENVIRONMENT = {"clock": "instructions"}


def settings(*words):
    return command.tcp.main(list(words), standalone_mode=False)


def run(event, column, ns, **counters):
    case = {"event": event, "window_mib": 16, "column": column, "limit": 1}
    return case | {"receiver_ns": ns, "counters": counters}


def test_the_suite_has_each_event_at_three_sizes_with_the_limit_off_and_on():
    cases = settings("--suite=events").cases
    assert len(set(cases)) == len(cases) == 2 * (3 * (len(EVENTS) - 1) + 1)
    assert {case.window_mib for case in cases if case.event != "collapse"} == {16, 128, 512}
    assert cases[0].event == "loss"
    assert set(scripted.SCRIPTS) == {name for name, event in EVENTS.items() if not event.flow}


def test_one_row_can_be_repeated():
    chosen = settings("--row=fin-16", "--column=ours", "--repeats=2", "--limit=5")
    assert chosen.cases == [Case("fin", 16, "ours", 5)] * 2


@pytest.mark.parametrize(
    "more", ["--suite=natural", "--row=gaps-51", "--column=skip", "--rtt-ms=1"]
)
def test_what_it_cannot_do_is_refused(more):
    with pytest.raises(click.UsageError, match="the suite events has"):
        settings("--suite=events", more)


def test_the_verdict_names_the_worst_event_and_one_that_missed_its_path():
    runs = [
        run("fin", "off", 10**7),
        run("fin", "ours", 10**5, TcpExtTCPCollapsePurgeOfo=1),
        run("fill", "ours", 10**4),
    ]
    off, ours, missed = summary.verdict({"runs": runs, "environment": ENVIRONMENT})
    assert "limit off, the longest stall is 10 ms (A FIN under" in off
    assert "limit on, the longest stall is 100 us (A FIN under" in ours
    assert missed.endswith("bounds: A hole fills under a network card's packets, 16 MiB.")

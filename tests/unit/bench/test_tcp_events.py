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


def test_the_suite_has_each_event_with_the_limit_off_and_on():
    cases = settings("--suite=events").cases
    assert len(set(cases)) == len(cases)
    for column in ("off", "ours"):
        assert {case.event for case in cases if case.column == column} == set(EVENTS)
    assert {case.window_mib for case in cases if case.event == "fin"} == {16, 128, 512}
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
        run("fill-tun", "ours", 10**4),
    ]
    off, ours, missed = summary.verdict({"runs": runs, "environment": ENVIRONMENT})
    assert "limit off, the longest stall is 10 ms (A FIN under" in off
    assert "limit on, the longest stall is 100 us (A FIN under" in ours
    assert missed.endswith(
        "bounds: A hole fills under packets that cannot coalesce, provoked, 16 MiB."
    )


def test_the_real_cpu_gets_the_scripted_events_that_fit_its_memory_in_turns():
    chosen = settings("--suite=events", "--real-cpu")
    assert chosen.in_user_mode_linux
    assert {case.event for case in chosen.cases} == set(scripted.SCRIPTS)
    assert max(case.window_mib for case in chosen.cases) == 128
    turns = [case.column for case in chosen.cases if (case.event, case.window_mib) == ("fin", 16)]
    assert turns == ["off", "ours", "ours", "off", "off", "ours"]


@pytest.mark.parametrize("chosen", [[], ["--row=loss-16"], ["--row=fin-512"], ["--suite=natural"]])
def test_the_real_cpu_refuses_the_rest(chosen):
    with pytest.raises(click.UsageError, match="--real-cpu runs the scripted events"):
        settings("--real-cpu", *chosen)


@pytest.mark.parametrize(("clock", "shown"), [("instructions", "9 ms"), ("real-cpu", "2 ms")])
def test_repeats_give_their_longest_but_on_a_real_cpu_their_median(clock, shown):
    runs = [run("fin", "off", ms * 10**6) for ms in (1, 9, 2)]
    (line,) = summary.verdict({"runs": runs, "environment": {"clock": clock}})
    assert f"the longest stall is {shown} (" in line

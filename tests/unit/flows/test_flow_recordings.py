# SPDX-License-Identifier: GPL-2.0-only
"""Verdicts on samples that were recorded in the guest, where the limit was planted.

The rules were tuned on these. `nostall_bench.flows.generated` scores them on fresh cases.
"""

import pytest

import flow_recordings
from nostall.flows.records import CpuUse, Shaper
from nostall.flows.rules.limits import Cause
from nostall.flows.rules.verdict import assess
from nostall.proc.records import FullCgroup

ENDS = list(flow_recordings.load())
# The one sysctl that each kind may be blamed on.
CULPRITS = {
    "tcp_rmem": Cause.TCP_RMEM,
    "no-autotuning": Cause.NO_AUTOTUNING,
    "tcp_wmem": Cause.TCP_WMEM,
    "rmem_max": Cause.RMEM_MAX,
    "wmem_max": Cause.WMEM_MAX,
    "no-scaling": Cause.SCALING_OFF_HERE,
    "tcp_mem-low": Cause.TCP_MEM,
    "tcp_mem": Cause.TCP_MEM,
    "black-hole": Cause.BLACK_HOLE,
    "idle-restart": Cause.IDLE_RESTART,
}


def cause_of(seen):
    return assess(seen).verdict.cause


def blames_wrongly(end, cause):
    return cause.is_sysctl and (cause, cause.limit) != (CULPRITS.get(end.case.kind), end.right)


def recorded(kind, side):
    found = [end.seen for end in ENDS if (end.case.kind, end.end) == (kind, side)]
    assert found
    return found


def test_at_least_95_in_100_are_right_and_none_is_wrong():
    ends = [end for end in ENDS if end.right]
    scored = [(end, cause_of(end.seen).limit) for end in ends if end.reached]
    missed = [(end.case, end.end, limit) for end, limit in scored if limit != end.right]
    undecided = sum(limit == "unknown" for *_, limit in missed)
    print(
        f"\n{len(scored) - len(missed)} of {len(scored)} right, {undecided} unknown, "
        f"{len(missed) - undecided} wrong; {len(ends) - len(scored)} never reached their limit"
    )
    assert undecided == len(missed), missed
    assert len(missed) <= 0.05 * len(scored), missed
    assert len(scored) >= 0.9 * len(ends)


@pytest.mark.parametrize(("share", "cause"), [(1, Cause.SHAPER), (0.5, Cause.PATH)])
def test_a_qdisc_that_holds_all_that_is_in_flight_is_not_the_path(share, cause):
    drained = [
        seen._replace(samples=[sample._replace(unsent=0) for sample in seen.samples])
        for seen in recorded("path-at-tcp_wmem", "sender")
    ]
    full = [seen for seen in drained if cause_of(seen) is Cause.PATH]
    assert full
    for seen in full:
        backlog = share * max(sample.in_flight for sample in seen.samples)
        assert cause_of(seen._replace(shaper=Shaper("e", "netem", True, 1, backlog, 0))) is cause


def test_the_recordings_span_the_promised_paths_and_every_limit():
    cases = [end.case for end in ENDS]
    assert {case.rtt_ms for case in cases} >= {1, 10, 100, 300}
    assert {case.rate_mbit for case in cases} >= {10, 100, 1000}
    assert {case.congestion for case in cases} == {"cubic", "bbr"}
    assert {cause_of(end.seen).limit for end in ENDS} >= {each.limit for each in Cause} - {
        "unknown",
        "round-trips",  # of short connections, which have no samples
    }


@pytest.mark.parametrize("part", [slice(None), slice(14), slice(-14, None), slice(None, None, 3)])
def test_no_sysctl_is_blamed_wrongly_even_on_fewer_samples(part):
    causes = [(end, cause_of(end.seen._replace(samples=end.seen.samples[part]))) for end in ENDS]
    assert [(end.case, cause) for end, cause in causes if blames_wrongly(end, cause)] == []


def test_both_ends_agree_on_direction_and_rate():
    for sender, receiver in zip(ENDS, ENDS[1:]):
        if sender.case is not receiver.case or not receiver.right:
            continue
        sent, received = assess(sender.seen), assess(receiver.seen)
        assert (sent.direction, received.direction) == ("sending", "receiving")
        if sender.case.kind in CULPRITS:
            assert sent.rate == pytest.approx(received.rate, rel=0.25)
        if sender.case.kind in CULPRITS and sender.case.jitter < 0.1:
            assert sent.rtt_us == pytest.approx(sender.case.rtt_ms * 1000, rel=0.2, abs=1000)


def test_a_receivers_round_trip_leaves_out_the_pauses_of_its_sender():
    for seen in recorded("slow-writer", "receiver"):
        paused = [sample._replace(receiver_rtt_us=sample.rtt_us + 9999) for sample in seen.samples]
        if assess(seen._replace(samples=paused)).verdict.cause is Cause.PEER:
            assert assess(seen._replace(samples=paused)).rtt_us == seen.samples[-1].rtt_us


def changed(seen, **fields):
    return seen._replace(samples=[sample._replace(**fields) for sample in seen.samples])


@pytest.mark.parametrize("kind", ["slow-reader", "tcp_rmem", "SO_RCVBUF", "slow-writer"])
def test_a_handshake_that_took_a_second_does_not_cost_a_receiver_its_verdict(kind):
    for seen in recorded(kind, "receiver"):
        if not seen.samples[-1].segments_sent:  # or it would have measured again
            late = changed(seen, min_rtt_us=1_050_000, rtt_us=1_050_000)
            assert cause_of(late) is cause_of(seen)


def test_a_reader_that_stopped_is_named_with_no_round_trip_and_before_its_buffer_is_full():
    for seen in recorded("slow-reader", "receiver"):
        assert cause_of(changed(seen, min_rtt_us=3_000_000, receiver_rtt_us=0)) is Cause.READER
        early = changed(seen, received=20_000, unread=20_000, receive_memory=24_000)
        assert cause_of(early) is Cause.READER


def test_a_shut_window_is_named_however_long_a_round_trip_is():
    for seen in recorded("slow-reader", "sender"):
        assert cause_of(changed(seen, min_rtt_us=3_000_000, peer_window=0)) is Cause.PEER_WINDOW


@pytest.mark.parametrize(("kind", "side"), [("tcp_rmem", "receiver"), ("tcp_wmem", "sender")])
def test_one_lucky_round_trip_does_not_turn_a_small_buffer_into_a_full_path(kind, side):
    causes = []
    for seen in recorded(kind, side):
        lucky = [sample._replace(min_rtt_us=sample.min_rtt_us // 2) for sample in seen.samples]
        causes.append(cause_of(seen._replace(samples=lucky)))
    print(causes)
    assert set(causes) <= {CULPRITS[kind], Cause.UNKNOWN}
    assert causes.count(CULPRITS[kind]) > len(causes) / 2


def test_a_host_that_reclaims_memory_is_not_taken_for_a_socket_option():
    for seen in recorded("SO_SNDBUF", "sender"):
        assert (
            cause_of(seen._replace(memory=seen.memory._replace(reclaiming=True))) is Cause.UNKNOWN
        )


def test_a_slow_writer_with_a_busy_thread_is_out_of_cpu():
    for seen in recorded("slow-writer", "sender"):
        assert cause_of(seen._replace(cpu=CpuUse(0.5, 0.45, None))) is Cause.CPU
        assert cause_of(seen._replace(cpu=CpuUse(0.5, 0.05, None))) is Cause.WRITER
    for seen in recorded("path", "sender"):
        assert cause_of(seen._replace(cpu=CpuUse(1, 0, None))) is cause_of(seen)


def test_a_few_samples_are_no_evidence():
    assert {cause_of(end.seen._replace(samples=end.seen.samples[:5])) for end in ENDS} == {
        Cause.UNKNOWN
    }


@pytest.mark.parametrize(
    ("kind", "side", "cap"),
    [("tcp_rmem", "receiver", "rmem_max"), ("tcp_wmem", "sender", "wmem_max")],
)
def test_a_buffer_that_two_sysctls_explain_is_blamed_on_neither(kind, side, cap):
    for seen in recorded(kind, side):
        both = seen.settings._replace(**{cap: getattr(seen.settings, kind)[2] // 2})
        assert cause_of(seen._replace(settings=both)) is Cause.UNKNOWN


def test_a_connection_older_than_its_raised_sysctl_is_not_blamed_on_the_program():
    for seen in recorded("tcp_rmem", "receiver"):
        raised = seen.settings._replace(tcp_rmem=(4096, 131072, 1 << 25), rmem_max=8192)
        assert cause_of(seen._replace(settings=raised)) is Cause.UNKNOWN


def test_a_cgroup_that_its_page_cache_fills_is_not_blamed():
    cache = FullCgroup("/backup", 0.01)
    for planted in (("slow-writer", "sender"), ("SO_SNDBUF", "sender"), ("SO_RCVBUF", "receiver")):
        for seen in recorded(*planted):
            assert cause_of(seen._replace(full_cgroup=cache)) is Cause.UNKNOWN
    for seen in recorded("tcp_rmem", "receiver"):
        assert cause_of(seen._replace(full_cgroup=cache)) is cause_of(seen)


def test_a_squeezed_window_is_unknown_unless_memory_explains_it():
    for seen in recorded("tcp_mem", "receiver"):
        calm = seen._replace(memory=seen.memory._replace(used=0, pressure=False))
        assert cause_of(calm) is Cause.UNKNOWN
        assert cause_of(calm._replace(full_cgroup=FullCgroup("/app", 0))) is Cause.CGROUP


def with_rtts(seen, factor, *fields):
    scaled = [
        sample._replace(**{name: round(getattr(sample, name) * factor) for name in fields})
        for sample in seen.samples
    ]
    return seen._replace(samples=scaled)


def test_a_programs_own_window_is_not_blamed_on_the_other_end_when_its_round_trip_is_off():
    for seen in recorded("http2-window", "receiver"):
        stale = with_rtts(seen, 0.4, "receiver_rtt_us")  # the route has grown longer
        paced = with_rtts(seen, 0.7, "receiver_rtt_us", "rtt_us")  # a turn outlasts a round trip
        assert {cause_of(stale), cause_of(paced)} <= {Cause.PROGRAM_WINDOW, Cause.UNKNOWN}
        # Its window would let through five times as much.
        assert cause_of(with_rtts(seen, 0.2, "receiver_rtt_us", "rtt_us")) is Cause.PEER


@pytest.mark.parametrize("part", [slice(20), slice(-20, None), slice(None, None, 2)])
def test_a_programs_own_window_is_not_taken_for_a_slow_writer_on_fewer_samples(part):
    for seen in recorded("http2-window", "sender"):
        fewer = seen._replace(samples=seen.samples[part])
        assert cause_of(fewer) in (Cause.PROGRAM_WINDOW, Cause.UNKNOWN)


def test_a_window_of_a_few_segments_is_not_taken_for_a_full_path_because_it_is_paced():
    for seen in recorded("tcp_rmem", "receiver"):
        early = seen._replace(samples=seen.samples[: len(seen.samples) * 2 // 3])
        assert cause_of(early) is not Cause.PEER


def test_a_slow_start_whose_beginning_was_missed_is_not_taken_for_a_slow_writer():
    causes = set()
    for seen in recorded("idle-restart", "sender"):
        for start in range(len(seen.samples)):
            part = seen.samples[start : start + 28]
            if part[0].unsent and part[0].congestion_window <= 20 and not part[-1].unacked:
                causes.add(cause_of(seen._replace(samples=part)))
    assert causes - {Cause.IDLE_RESTART} == {Cause.UNKNOWN}

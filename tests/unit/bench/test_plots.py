# SPDX-License-Identifier: GPL-2.0-only
"""What each plot draws, against the raw samples of a saved result."""

import base64
import re
from statistics import median, median_high

import pytest

from nostall_bench import harness
from nostall_bench.report import page, plots, views

# The captions of each saved result's plots begin with these.
CAPTIONS = {
    "cipher": ["The time to encrypt", "The time to decrypt"],
    "connect": ["connect() as 2000 ports fill"],
    "crypt": [
        *["Throughput on the instruction clock", "The wait for a request"] * 3,
        "A request's time",
    ],
    "crypt-tail": ["The worst read on the instruction clock"] * 4,
    "priority": ["The wait for the urgent response"],
    "sendbuf": ["TCP's memory"],
    "tcp": ["Throughput and stalls", "The time that TCP takes", "The tail of those times"],
    "tcp-calibration": [],
    "tcp-events": ["The longest stall of each event"],
    "try": ["The time of each run"],
    "tcp-path": ["Throughput and stalls", "The time that TCP takes", "The tail of those times"],
}
LABELS = {
    "off": "limit off",
    "skip": "drop instead (Cloudflare's method)",
    "ours": "limit on",
    "plain": "no encryption",
    "default": "the default",
    "no-workqueue": "upstream's flags",
    "force-inline": "force_inline",
    "inline-xtsproxy": "force_inline and xtsproxy",
    "inline-and-flags": "force_inline and the flags",
    "wider-range": "a wider range",
    "socket-option": "a socket option",
    "http2-priority": "the profile",
    "unlimited": "no cap",
    "notsent-lowat": "a cap",
}


def axes_of(saved, number):
    return plots.of(saved)[number].figure.axes


def points(line):
    return list(zip(line.get_xdata(), line.get_ydata(), strict=True))


def curves(axes):
    return {line.get_label(): points(line) for line in axes.lines}


def by_variant(runs):
    names = dict.fromkeys(run["variant"] for run in runs)
    return {LABELS[name]: [run for run in runs if run["variant"] == name] for name in names}


def assert_dots_and_bars(axes, values):
    assert [label.get_text() for label in axes.get_yticklabels()] == list(values)
    drawn = zip(values.values(), axes.lines, axes.patches, strict=True)
    for place, (runs, dots, bar) in enumerate(drawn):
        assert points(dots) == [(pytest.approx(value), place) for value in runs]
        assert (bar.get_width(), bar.get_center()[1]) == pytest.approx((median_high(runs), place))


def assert_histograms(axes, latencies):
    assert [bars.get_label() for bars in axes.containers] == list(latencies)
    for bars, latency in zip(axes.containers, latencies.values(), strict=True):
        for bar, bucket in zip(bars, latency["histogram"], strict=True):
            assert bar.get_height() == bucket["count"]
            assert (
                bucket["min_ns"] <= bar.get_x() < bar.get_x() + bar.get_width() <= bucket["max_ns"]
            )


def test_every_harness_is_listed_here():
    assert sorted(CAPTIONS) == sorted(harness.every())


@pytest.mark.parametrize("name", CAPTIONS)
def test_the_page_holds_each_plot(saved_result, as_file, name):
    view = views.load(as_file(saved_result(name)))
    drawn = plots.of(view.result)
    assert [
        plot.caption[: len(start)] for plot, start in zip(drawn, CAPTIONS[name], strict=True)
    ] == CAPTIONS[name]
    images = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', page.render([view]))
    assert list(map(base64.b64decode, images)) == [plots.as_svg(plot.figure) for plot in drawn]


def test_sendbuf_draws_the_memory_of_every_run(saved_result):
    saved = saved_result("sendbuf")
    (axes,) = axes_of(saved, 0)
    runs = [run for runs in by_variant(saved["runs"]).values() for run in runs]
    assert [points(line) for line in axes.lines] == [
        [(each["second"], each["memory_bytes"] / 2**20) for each in run["samples"]] for run in runs
    ]
    legend = axes.get_legend()
    colours = {
        text.get_text(): line.get_color()
        for text, line in zip(legend.get_texts(), legend.get_lines(), strict=True)
    }
    assert len(set(colours.values())) == 2
    assert [line.get_color() for line in axes.lines] == [
        colours[LABELS[run["variant"]]] for run in runs
    ]


def test_priority_draws_the_wait_of_every_run(saved_result):
    saved = saved_result("priority")
    waits = {
        name: [run["urgent_seconds"] for run in runs]
        for name, runs in by_variant(saved["runs"]).items()
    }
    assert_dots_and_bars(*axes_of(saved, 0), waits)


def test_connect_draws_the_median_of_each_band(saved_result):
    saved = saved_result("connect")
    assert curves(*axes_of(saved, 0)) == {
        name: [
            (100 * (band + 1), median(run["bands"][band]["median_ns"] for run in runs))
            for band in range(18)
        ]
        for name, runs in by_variant(saved["runs"]).items()
    }


@pytest.mark.parametrize(
    ("number", "cell"), [(0, ("ram", "read")), (2, ("ram", "write")), (4, ("hardirq", "read"))]
)
def test_crypt_draws_a_cells_throughput_and_tail(saved_result, number, cell):
    saved = saved_result("crypt")
    timed = (run for run in saved["runs"] if run["kind"] == "timed")
    runs = {LABELS[run["variant"]]: run for run in timed if (run["disk"], run["pattern"]) == cell}
    rates = {name: [run["bytes"] / run["milliseconds"] / 1000] for name, run in runs.items()}
    del rates["no encryption"]
    assert_dots_and_bars(*axes_of(saved, number), rates)
    (axes,) = axes_of(saved, number + 1)
    ranks = [label.get_text() for label in axes.get_xticklabels()]
    assert ranks == ["p50", "p99", "p99.9"]
    assert curves(axes) == {
        name: list(enumerate(run[f"{rank}_ns"] for rank in ranks)) for name, run in runs.items()
    }


def test_the_tail_workload_draws_each_variants_worst_read(saved_result):
    saved = saved_result("crypt-tail")
    cell = (run for run in saved["runs"] if (run["disk"], run["writer"]) == ("slow", "buffered"))
    assert_dots_and_bars(
        *axes_of(saved, 2), {LABELS[run["variant"]]: [run["worst_ns"] / 1e6] for run in cell}
    )


def test_crypt_draws_the_traced_requests(saved_result):
    saved = saved_result("crypt")
    traced = {
        LABELS[run["variant"]]: run["latency"] for run in saved["runs"] if run["kind"] == "traced"
    }
    assert_histograms(*axes_of(saved, -1), traced)


@pytest.fixture(params=["tcp", "tcp-path"])
def readers(request, saved_result):
    """A result, and the runs that its plots are of."""
    saved = saved_result(request.param)
    if request.param == "tcp-path":
        return saved, {"reader": saved["runs"][0]}
    runs = (run for run in saved["runs"] if run["cell"]["row"]["name"] == "provoked-137")
    return saved, {LABELS[run["cell"]["column"]]: run for run in runs}


def test_tcp_draws_what_arrived_and_each_stall(readers):
    saved, runs = readers
    top, bottom = axes_of(saved, 0)
    stairs = top.patches[: len(runs)]
    for (name, run), steps, marks in zip(runs.items(), stairs, bottom.lines, strict=True):
        assert steps.get_label().startswith(f"{name}: longest stall")
        rates, edges, _ = steps.get_data()
        start, queued = run["samples"][0]["at"] - run["samples"][0]["seconds"], 0
        for sample, rate, end in zip(run["samples"], rates, edges[1:], strict=True):
            arrived, queued = sample["bytes"] + sample["queued"] - queued, sample["queued"]
            assert (end, rate) == pytest.approx(
                (sample["at"] - start, arrived * 8e-6 / sample["seconds"])
            )
        stalls = run["latency"].get("stalls", [])
        assert points(marks) == [(each["at"] - start, each["ns"] / 1e6) for each in stalls]


def test_tcp_draws_the_times_to_make_room(readers):
    saved, runs = readers
    assert_histograms(*axes_of(saved, 1), {name: run["latency"] for name, run in runs.items()})


def test_tcp_draws_their_tail(readers):
    saved, runs = readers
    drawn = curves(*axes_of(saved, 2))
    assert list(drawn) == list(runs)
    for name, run in runs.items():
        calls = [b["min_ns"] for b in run["latency"]["histogram"] for _ in range(b["count"])]
        tail = [calls[int(len(calls) * share)] for share in (0.5, 0.99, 0.999, 0.9999)]
        assert drawn[name] == list(enumerate([*tail, run["latency"]["longest_ns"]]))


def dots(axes):
    return [list(line.get_xdata()) for line in axes.lines]


def test_the_cipher_plots_have_a_dot_for_each_run(saved_result):
    saved = saved_result("cipher")
    ways = dict.fromkeys(run["variant"] for run in saved["runs"])
    for number, field in enumerate(("encrypt_ns", "decrypt_ns")):
        wanted = [[run[field] for run in saved["runs"] if run["variant"] == way] for way in ways]
        assert dots(axes_of(saved, number)[0]) == wanted


def test_the_events_plot_has_each_runs_longer_end(saved_result):
    saved = saved_result("tcp-events")
    stalls = [
        max(run.get(f"{end}_ns", 0) for end in ("sender", "receiver")) for run in saved["runs"]
    ]
    drawn = [ms for line in dots(axes_of(saved, 0)[0]) for ms in line]
    assert sorted(drawn) == [ns / 1e6 for ns in sorted(stalls)]


def test_a_trial_draws_each_run_of_each_side(saved_result):
    saved = saved_result("try")
    (axes,) = axes_of(saved, 0)
    assert curves(axes) == {
        f"{side} the change": [
            (r["pair"], r["figure"]) for r in saved["runs"] if r["variant"] == side
        ]
        for side in ("without", "with")
    }

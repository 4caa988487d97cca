# SPDX-License-Identifier: GPL-2.0-only
"""A result is checked as it loads. What passes can be shown, and what fails is named."""

import contextlib
import copy
import io
import json
import math
import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from nostall.cli.main import nostall
from nostall.errors import NostallError
from nostall_bench import harness, result, schema
from nostall_bench.report import plots, spreadsheet, terminal, views
from nostall_bench.run import measuring
from nostall_bench.tcp.settings import PathSettings

RESULTS = Path(__file__).parents[1] / "results"
NAMES = sorted(path.name.removesuffix("-format-1.json") for path in RESULTS.glob("*.json"))
ABSENT = object()
# Their keys are data, such as a counter's name.
TABLES = ("counters", "sender_counters", "sysctls", "profile")


def changed(document, place, value):
    if not place:
        return value
    first, *rest = place
    document = copy.copy(document)
    if value is ABSENT and not rest:
        del document[first]
    else:
        document[first] = changed(document[first], rest, value)
    return document


def spelled(place):
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)[1:]


def parsed(document):
    return views.of(result.parse(json.dumps(document).encode(), Path("r.json")), Path("r.json"))


@pytest.mark.parametrize(
    ("name", "place", "value", "complaint"),
    [
        ("priority", ("runs", 3, "urgent_seconds"), math.nan, "is `NaN`, and must be finite"),
        ("priority", ("runs", 3, "urgent_seconds"), math.inf, "is `Infinity`, and must be finite"),
        ("priority", ("runs", 3, "urgent_seconds"), -0.5, "is `-0.5`, and must be at least 0"),
        ("priority", ("runs", 3, "urgent_seconds"), "0.5", 'is `"0.5"`, and must be a number'),
        ("priority", ("runs", 3, "urgent_seconds"), True, "is `true`, and must be a number"),
        ("priority", ("runs", 3, "urgent_seconds"), None, "is `null`, and must be a number"),
        (
            "priority",
            ("runs", 3, "bulk_bytes"),
            10**20,
            "is `100000000000000000000`, and must be at most",
        ),
        ("priority", ("runs", 0, "seconds"), 0, "is `0`, and must be at least 1e-09"),
        ("priority", ("settings", "rtt_ms"), ABSENT, "is missing"),
        ("priority", ("environment", "cpus"), 1.5, "is `1.5`, and must be a whole number"),
        ("priority", ("skipped",), [], "is a list, and must be an object"),
        ("crypt", ("runs", 1, "p99.9_ns"), -1, "is `-1`, and must be at least 0"),
        ("crypt", ("runs", 1, "kind"), "x", 'is `"x"`, and must be one of timed, traced'),
        ("connect", ("runs", 2, "bands"), [], "must count connections on both sides"),
        ("sendbuf", ("runs", 2, "samples"), [], "is empty"),
        ("tcp", ("runs", 0, "samples", 4, "queued"), ABSENT, "is missing"),
        ("tcp", ("runs", 0, "latency"), ABSENT, "is missing"),
        ("tcp", ("runs", 0, "cell", "row", "cycles"), "3", 'is `"3"`, and must be a whole'),
        ("tcp", ("runs", 0, "counters", "TcpInSegs"), -1, "is `-1`, and must be at least 0"),
        ("tcp-path", ("runs",), [], "must hold one run"),
        ("tcp-calibration", ("settings", "budget_ns"), 0, "is `0`, and must be at least 1"),
    ],
)
def test_every_command_names_the_wrong_field(saved_result, as_file, name, place, value, complaint):
    good = as_file(saved_result(name), "good.json")
    bad = as_file(changed(saved_result(name), place, value), "bad.json")
    for arguments in (
        ("report", bad),
        ("report", good, bad, "--csv", bad.with_suffix(".csv")),
        ("report", bad, "--html", bad.with_suffix(".html")),
        ("compare", good, bad),
        ("compare", bad, good),
        ("bench", "tcp", "--vm", "--series=none", "--out", bad),
    ):
        error = CliRunner().invoke(nostall, list(map(str, arguments))).exception
        assert isinstance(error, NostallError)
        assert f"{bad} is damaged, as {spelled(place)} {complaint}" in str(error)


def places(value, place=(), seen=None):
    """The first place of each shape, such as runs[].samples[].bytes."""
    seen = set() if seen is None else seen
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            inside = (*place, step)
            shape = tuple(
                "" if isinstance(each, int) or above in TABLES else each
                for above, each in zip((None, *place), inside, strict=True)
            )
            if shape not in seen:
                seen.add(shape)
                yield inside, inner
            yield from places(inner, inside, seen)


def shortened(document):
    """One run of each shape and variant, without the counters that stayed at 0."""
    runs = {}
    for run in document["runs"]:
        moved = {t: {k: v for k, v in run[t].items() if v} for t in TABLES if t in run}
        runs.setdefault((*run, run.get("variant")), run | moved)
    return document | {"runs": list(runs.values())}


@pytest.mark.parametrize("name", NAMES)
def test_no_number_anywhere_may_be_infinite_or_negative(saved_result, name):
    saved, may_be_negative = shortened(saved_result(name)), set()
    for place, value in places(saved):
        if type(value) in (int, float) and place != ("format_version",):
            for wrong in (math.nan, math.inf, -math.inf):
                with pytest.raises(NostallError) as refusal:
                    parsed(changed(saved, place, wrong))
                assert spelled(place) in str(refusal.value)
            try:
                parsed(changed(saved, place, -1))
            except NostallError:
                continue
            may_be_negative.add(place[-1])
    differences = {"sendbuf": {"memory_bytes"}, "tcp": {"busy_seconds"}}
    differences["tcp-calibration"] = {"busy_seconds"}
    differences["tcp-profile"] = {"busy_seconds", "cpu", "send_buffer"}
    assert may_be_negative == differences.get(name, set())


@pytest.mark.filterwarnings("ignore")  # of axes that span nothing, or too much
@pytest.mark.parametrize("draw", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", NAMES)
def test_whatever_passes_the_check_can_be_shown(saved_result, name, draw):
    saved, passed = shortened(saved_result(name)), 0
    original = parsed(saved)
    for place, value in places(saved):
        extremes = (0, 5e-324, schema.LARGEST) if type(value) in (int, float) else (type(value)(),)
        for wrong in (ABSENT, None, *extremes):
            try:
                view = parsed(changed(saved, place, wrong))
            except NostallError:
                continue
            assert all(math.isfinite(each) for series in view.series for each in series.values)
            spreadsheet.render([view])
            views.mismatches([original, view])
            if draw and place[0] == "runs" and "row" not in place:
                with contextlib.redirect_stdout(io.StringIO()):
                    terminal.show(view, everything=True)
                for plot in plots.of(view.result):
                    plots.as_svg(plot.figure)
            passed += 1
    assert passed


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"tcp-path"}))
def test_a_run_that_was_interrupted_early_is_shown(saved_result, shown, name):
    saved = saved_result(name) | {"skipped": {"x": "it cannot"}}
    for count in range(4):
        early = saved | {"runs": saved["runs"][:count]}
        assert "Not run: x: it cannot" in shown(early)
        assert bool(plots.of(early)) == (
            count > (name == "try") and name not in ("tcp-calibration", "tcp-profile")
        )


def test_a_field_that_a_later_release_adds_is_passed_over(saved_result, shown):
    saved = saved_result("priority")
    later = saved | {"runs": [run | {"new": -1} for run in saved["runs"]], "new": []}
    assert shown(later) == shown(saved)


def test_a_mistake_in_a_summary_is_not_blamed_on_the_file(saved_result, shown, monkeypatch):
    ours = harness.every()["priority"]
    mistaken = replace(ours.summary, verdict=lambda saved: saved["typo"])
    monkeypatch.setitem(harness.every(), "priority", replace(ours, summary=mistaken))
    with pytest.raises(KeyError, match="typo"):
        shown(saved_result("priority"))


def test_a_mistake_in_a_scenario_is_not_saved(saved_result, monkeypatch):
    def scenario(settings):
        yield [changed(saved_result("tcp-path")["runs"][0], ("counters",), ABSENT)], {}

    ours = harness.every()["tcp-path"]
    monkeypatch.setitem(harness.every(), "tcp-path", replace(ours, scenario=scenario))
    with pytest.raises(NostallError, match=r"run.counters is missing\): this is a bug in nostall"):
        measuring.measure(PathSettings("127.0.0.1", 0))


def test_too_many_runs_of_one_figure_are_refused(saved_result):
    saved = saved_result("priority")
    assert parsed(saved | {"runs": saved["runs"][:1] * 1000})
    with pytest.raises(NostallError, match="over 1000 runs of one figure"):
        parsed(saved | {"runs": saved["runs"][:1] * 1001})


@pytest.mark.parametrize("command", ["report {}", "compare {0} {0}"])
@pytest.mark.parametrize("kind", ["endless", "huge", "dense"])
def test_a_file_that_would_fill_the_memory_is_refused(tmp_path, command, kind):
    path = Path("/dev/zero") if kind == "endless" else tmp_path / kind
    if kind == "huge":
        with path.open("wb") as file:
            file.truncate(1 << 36)
    elif kind == "dense":
        path.write_bytes(b"[" + b"[]," * (20 << 20) + b"0]")
    done = subprocess.run(
        [sys.executable, "-m", "nostall", *command.format(path).split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (500 << 20,) * 2),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert ("over 6,000,000 values" if kind == "dense" else "over 64 MiB") in done.stderr


@pytest.mark.parametrize("name", NAMES)
def test_a_file_of_ours_reaches_the_limit_in_bytes_before_that_in_values(saved_result, name):
    content = json.dumps(saved_result(name), indent=1).encode()
    values = sum(map(content.count, b",[{"))
    assert values / len(content) * result.MAX_FILE_BYTES < result.MAX_VALUES

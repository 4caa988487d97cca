# SPDX-License-Identifier: GPL-2.0-only
"""Every .bt file, under a known load and each of Debian's bpftraces."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TRACE = "tests/kernel/trace/test_trace.py::test_"
TCP = "tests/kernel/bench/test_tcp_harness.py::test_"
CRYPT = "tests/kernel/bench/test_crypt_harness.py::test_"
# The guest tests that check what each script counts.
TESTS = {
    "calls.bt": [f"{TCP}an_event_of_a_flow_and_of_the_scripted_peer_reach_their_paths"],
    "collapse.bt": [
        f"{TRACE}collapse_counts_each_overflow_and_names_the_connection",
        f"{TRACE}collapse_falls_back_to_another_function",
        f"{TRACE}collapse_keeps_its_histogram_in_a_file_while_it_runs",
    ],
    "connect.bt": [f"{TRACE}connect_counts_each_call_and_those_without_a_port[bpftrace]"],
    "crypt.bt": [f"{TRACE}crypt_counts_each_request_in_each_part"],
    "making_room.bt": [f"{TCP}the_three_columns_differ_as_they_should"],
    "requests.bt": [f"{CRYPT}probes_get_runs_of_their_own"],
    "window.bt": [f"{TRACE}collapse_names_the_other_events"],
}
OF_THE_TRACER = [
    f"{TRACE}a_tracer_that_was_busy_when_told_to_stop_still_stops",
    f"{TRACE}the_tracers_own_error_is_passed_on_whole",
]


def test_each_script_has_a_test_here():
    scripts = [file.name for folder in ("bench", "tools") for file in (ROOT / folder).rglob("*.bt")]
    assert sorted(scripts) == sorted(TESTS)


@pytest.mark.long
@pytest.mark.parametrize("suite", ["bookworm", "trixie", "sid"])
def test_each_script_counts_rightly(suite):
    folder = Path(sys.prefix, f"bpftrace-{suite}")
    if not folder.exists():
        pytest.skip(f"no bpftrace of {suite}: `make all-tools` unpacks it")
    tests = [*(test for tests in TESTS.values() for test in tests), *OF_THE_TRACER]
    guest = sys.executable, "-m", "nostall", "vm", "run", "--one-thread", "--timeout=3600"
    script = 'command -v bpftrace && bpftrace --version && pytest -q "$@"'
    done = subprocess.run(
        [*guest, "sh", "-c", script, "sh", *tests],
        env=os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "CI": "true"},
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(f"{folder}/bpftrace\n")

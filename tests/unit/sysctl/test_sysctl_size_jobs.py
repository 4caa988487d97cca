# SPDX-License-Identifier: GPL-2.0-only
"""size for connections, for unpatched kernels and for this host, and what it advises."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nostall.sysctl.host import facts, live
from sysctl_image import in_process, plant

HOST = ("--kernel=6.12", "--ram=64GiB")
LONG_PATH = ("--rtt=300ms", "--rate=3.5Gbit")
RMEM = "net.ipv4.tcp_rmem"


def sized(*arguments):
    done = in_process("size", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def prose(document):
    return " ".join(document["file"].replace("\n#", " ").split())


def advised(refusal):
    return [shlex.split(line) for line in re.findall(r"(?m)^ +.* sysctl (size .*)", refusal)]


def checked(folder, text, *arguments):
    file = plant(folder, {"sized.conf": text}) / "sized.conf"
    return json.loads(in_process("check", file, *arguments, "--json").stdout)


def spread(digits):
    """Over every order of magnitude."""
    return st.builds(lambda n, zeros: n * 10**zeros, st.integers(1, 99), st.integers(0, digits - 2))


@st.composite
def jobs(draw):
    words = ["size", "--kernel", draw(st.sampled_from(["5.10", "6.1", "6.12", "7.3"]))]
    words += ["--ram", f"{draw(spread(6))}{draw(st.sampled_from(['MiB', 'MB', '.273G']))}"]
    if has_path := draw(st.integers(0, 5)):
        words += ["--rtt", f"{draw(spread(6))}us", "--rate", f"{draw(spread(9))}kbit"]
        words += ["--flows", str(draw(st.one_of(st.just(1), spread(6))))]
        words += draw(st.sampled_from([[], [], ["--overhead=2"], ["--overhead=8"]]))
        words += draw(st.sampled_from([[], ["--own-buffers"]]))
    if not has_path or draw(st.booleans()):
        words += ["--connections", str(draw(spread(7)))]
    return words + draw(st.sampled_from([[], ["--unpatched"], ["--accept-stalls"]]))


@settings(derandomize=True, database=None, deadline=None, max_examples=250)
@given(words=jobs())
@example(words=["size", "--kernel", "6.12", "--ram", "5.273GiB", *LONG_PATH, "--flows", "4"])
@example(words=["size", "--kernel", "6.1", "--ram", "8GiB", "--rtt=300ms", "--rate=100Gbit"])
def test_what_it_prints_passes_check_and_what_it_advises_is_accepted(tmp_path_factory, words):
    done = in_process(*words, "--json")
    assert done.returncode in (0, 1), done.stderr
    commands = advised(done.stderr) if done.returncode else [words]
    assert commands
    for command in commands:
        document = sized(*command[1:])
        same_host = [f"{name}={command[command.index(name) + 1]}" for name in ("--kernel", "--ram")]
        report = checked(tmp_path_factory.getbasetemp(), document["file"], *same_host)
        codes = {f["code"] for f in report["findings"] if f["severity"] != "note"}
        assert codes == set()
        assert not {f["code"] for f in report["findings"]} & {"below-default", "stale-waiver"}
        assert document["patched"] or "collapse_max" not in document["file"]
        pages = document["settings"].get("net.ipv4.tcp_mem")
        hard = int(pages.split()[2]) * 4096 if pages else document["ram_bytes"] * 3 // 32
        assert document["worst_case_bytes"] + document["overdraft_bytes"] <= hard
        assert hard <= document["ram_bytes"] // 2


def test_a_proxy_with_50000_connections_fits_a_small_host():
    path = "--rtt=100ms", "--rate=100Mbit", "--flows=10"
    proxy = sized("--connections=50000", *path, "--kernel=6.12", "--ram=4GiB")
    assert proxy["worst_case_bytes"] == 50000 * 8192 + 10 * (10 << 20)
    assert proxy["settings"] == {
        "net.ipv4.tcp_mem": "105975 141300 211950",
        "net.core.somaxconn": "50010",
        "net.ipv4.tcp_max_syn_backlog": "50010",
        "net.ipv4.ip_local_port_range": "32768 65535",
        "net.netfilter.nf_conntrack_max": "131072",
        "net.netfilter.nf_conntrack_buckets": "131072",
    }
    assert "LimitNOFILE=65536" in prose(proxy)
    assert "2 source addresses" in prose(proxy)


def test_limits_that_are_high_enough_are_left_alone():
    assert sized("--connections=4000", *HOST)["settings"] == {}
    assert sized("--connections=900000", *HOST)["settings"]["fs.nr_open"] == "2097152"


def test_a_flows_worst_case_follows_its_rate():
    rates = "1Mbit", "20Mbit", "40Mbit", "1Gbit"
    cases = [sized("--rtt=100ms", f"--rate={rate}", *HOST)["worst_case_bytes"] for rate in rates]
    assert cases == [512 << 10, 2 << 20, 4 << 20, 64 << 20]


def test_a_rate_that_plays_no_part_is_not_blamed():
    job = "size", "--rtt=10ms", "--rate=10Mbit", "--flows=50000", "--kernel=6.12", "--ram=16GiB"
    commands = [" ".join(words) for words in advised(in_process(*job).stderr)]
    assert ["--rate 10Mbit" in command for command in commands] == [True] * 3
    assert "--connections 50000" in commands[1]


@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_unpatched_it_stops_at_32_mib_and_counts_the_flows(kernel):
    document = sized(*LONG_PATH, "--unpatched", f"--kernel={kernel}", "--ram=64GiB")
    assert document["settings"][RMEM] == f"8192 262144 {32 << 20}"
    assert (document["parallel_flows"], document["needs_patch"]) == (8, False)
    assert "about 447 Mb/s, and 8 parallel flows fill the path" in prose(document)


def test_going_beyond_is_waived_for_that_value_alone(tmp_path):
    text = sized(*LONG_PATH, "--unpatched", "--accept-stalls", *HOST)["file"]
    (waived,) = checked(tmp_path, text, *HOST)["waived"]
    assert (waived["code"], waived["value"]) == ("huge-without-limit", "8192 262144 268435456")
    assert "holds a CPU" in waived["reason"]
    larger = text.replace(f"{RMEM} = 8192 262144 268435456", f"{RMEM} = 8192 262144 536870912")
    codes = [finding["code"] for finding in checked(tmp_path, larger, *HOST)["findings"]]
    assert codes == ["huge-without-limit", "stale-waiver"]


def test_it_mentions_the_caps_and_sets_them_on_request():
    assert "--own-buffers, which sets those to 134217728 and" in prose(sized(*LONG_PATH, *HOST))
    own = sized(*LONG_PATH, *HOST, "--own-buffers")["settings"]
    assert own["net.core.rmem_max"] == own["net.core.wmem_max"] == "134217728"


@pytest.mark.parametrize("words", ["", "--rtt=1s", "--flows=2 --connections=9", "--rate=1Gbit"])
def test_half_a_path_is_refused(words):
    done = in_process("size", *words.split())
    assert (done.returncode, "Give both --rtt and --rate" in done.stderr) == (2, True)


def test_the_manuals_commands_pass_check_on_this_host(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/sysctl.md").read_text()
    commands = re.findall(r"(?m)^nostall sysctl size ([^#\n]*)", manual)
    assert commands
    for command in (*commands, " ".join(LONG_PATH)):
        report = checked(tmp_path, sized(*command.split(), "--ram=64GiB")["file"], "--ram=64GiB")
        assert [f for f in report["findings"] if f["severity"] != "note"] == []


@pytest.fixture
def running(tmp_path, monkeypatch):
    """Make the running kernel a 6.12 that has these values."""
    monkeypatch.setattr(live, "PROC_SYS", str(tmp_path))
    monkeypatch.setattr(facts, "running_release", lambda: "6.12.1")
    monkeypatch.setattr("nostall.cli.sysctl.size.total_ram", lambda: 64 << 30)
    return lambda values: plant(tmp_path, {k.replace(".", "/"): v for k, v in values.items()})


def test_the_running_kernel_is_asked_for_the_patch(running):
    assert not sized(*LONG_PATH)["needs_patch"]
    assert sized(*LONG_PATH, "--patched")["needs_patch"]
    running({"net.ipv4.tcp_collapse_max_bytes": "0"})
    assert sized(*LONG_PATH)["needs_patch"]


@pytest.mark.parametrize(
    ("key", "now", "wanted"),
    [
        (RMEM, "4096 65536 65536", "8192 262144 6291456"),
        ("net.ipv4.tcp_wmem", "4096 16384 65536", "4096 16384 4194304"),
        ("net.ipv4.tcp_mem", "100 200 300", "786432 1048576 1572864"),
        ("net.ipv4.tcp_window_scaling", "0", "1"),
        ("net.ipv4.tcp_moderate_rcvbuf", "0", "1"),
        ("net.core.somaxconn", "128", "4096"),
        ("net.ipv4.ip_local_port_range", "40000 40100", "32768 60999"),
        ("net.netfilter.nf_conntrack_max", "1000", "262144"),
        ("fs.file-max", "1000", "6710886"),
    ],
)
def test_a_limit_that_this_host_has_lowered_is_restored(running, key, now, wanted):
    job = "--rtt=50ms", "--rate=100Mbit", "--connections=1000"
    assert sized(*job)["settings"] == {}
    running({key: now})
    assert sized(*job)["settings"][key] == wanted
    assert sized(*job, *HOST)["settings"] == {}


def test_a_wider_range_of_ports_is_not_narrowed(running):
    running({"net.ipv4.ip_local_port_range": "20000 65000"})
    assert sized("--connections=50000")["settings"]["net.ipv4.ip_local_port_range"] == "20000 65000"


def test_it_says_when_it_would_lower_a_value(running):
    running({RMEM: "4096 131072 99999999"})
    told = in_process("size", *LONG_PATH).stderr
    assert f"This lowers {RMEM}, which is 4096 131072 99999999 now." in told


def test_check_for_another_host_reads_nothing_of_this_one(tmp_path, monkeypatch):
    text = "net.ipv4.tcp_mem = 9\nnet.core.default_qdisc = fq\nnet.netfilter.nf_conntrack_max = 9\n"
    seen, watching = [], [True]
    sys.addaudithook(
        lambda event, of: watching and event in ("open", "os.listdir") and seen.append(str(of[0]))
    )
    monkeypatch.setattr(facts, "running_release", lambda: "6.12")
    report = checked(tmp_path, text, *HOST)
    watching.clear()
    assert str(tmp_path / "sized.conf") in seen
    assert [
        path for path in seen if re.match(r"/(proc|sys|etc|boot|lib|run|usr/lib/modules)", path)
    ] == []
    assert report["settings"]["net.ipv4.tcp_mem"]["next_boot"] == "9 ? ?"
    assert {setting["live"] for setting in report["settings"].values()} == {None}

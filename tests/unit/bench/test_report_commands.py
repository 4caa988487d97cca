# SPDX-License-Identifier: GPL-2.0-only
"""`nostall report` and `nostall compare`, and what they write."""

import base64
import copy
import csv
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from nostall.cli.main import nostall
from nostall.errors import NostallError

EVERY_RESULT = sorted((Path(__file__).parents[1] / "results").glob("*.json"))
MARKUP = '=1+1;@x"</td><script>alert(1)</script>{{ 7*7 }} $\\frac$'


def invoke(*arguments):
    done = CliRunner().invoke(nostall, list(map(str, arguments)), catch_exceptions=False)
    return done.exit_code, " ".join(done.output.split())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_every_kind_of_result_goes_on_one_page_that_needs_nothing_else(tmp_path):
    assert invoke("report", *EVERY_RESULT, "--html", tmp_path / "out.html")[0] == 0
    page = Page(tmp_path / "out.html")
    assert page.text.index("The longest stall is 93.7 ms") < page.text.index("Linux 6.12.122")
    images = [link for link in page.links if not link.startswith("#")]
    assert len(images) > len(EVERY_RESULT)
    for image in images:
        svg = base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(svg).tag.endswith("svg")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("connect", "takes 10.8 times as long once half of the ports"),
        ("priority", "0.17 s with the http2-priority profile, which needs no patch, and 0.81 s"),
        ("sendbuf", "holds 12.1 MiB at 222 Mb/s with net.ipv4.tcp_notsent_lowat"),
        ("sendbuf", "and 51.6 MiB at 222 Mb/s without"),
        ("crypt-tail", "worst read 145 ms 0.0410 ms 0.709 ms 0.971 ms"),
        ("crypt-tail", "0.390 to 17.3 times as long as with upstream's flags (most on the fast"),
        ("tcp-path", "Nothing collapsed on this path"),
        ("tcp-profile", "large buffers 3796 Mb/s 38% the receive window"),
        ("tcp-profile", "33.4 times the throughput, and need no patch"),
    ],
)
def test_what_each_saved_result_says(saved_result, shown, name, words):
    assert words in shown(saved_result(name))


def test_a_host_name_or_label_stays_text(saved_result, as_file, tmp_path):
    saved = saved_result("crypt")
    saved["environment"] |= {"host": MARKUP, "label": "-2+3"}
    saved["runs"] = [run | {"variant": MARKUP} for run in saved["runs"][:1]]
    outputs = "--html", tmp_path / "out.html", "--csv", tmp_path / "out.csv"
    assert invoke("report", as_file(saved), *outputs)[0] == 0
    page = Page(tmp_path / "out.html")
    assert "script" not in page.tags
    assert MARKUP in page.text
    (line,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert line["host"] == line["variant"] == "'" + MARKUP.replace(";", ";'")
    assert (line["label"], round(float(line["median"])), line["n"]) == ("'-2+3", 824, "1")


def test_nothing_is_written_when_a_file_is_bad_or_would_be_lost(saved_result, as_file, tmp_path):
    good = as_file(saved_result("crypt"), "good")
    before = good.read_bytes()
    with pytest.raises(NostallError, match="cut short"):
        invoke("report", good, as_file(before[:99], "bad"), "--csv", tmp_path / "out.csv")
    with pytest.raises(NostallError, match="name another file"):
        invoke("report", good, "--csv", good)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad", "good"]
    assert good.read_bytes() == before


def test_without_the_plotting_libraries_the_error_names_them(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(NostallError, match="needs jinja2"):
        invoke("report", EVERY_RESULT[0], "--html", tmp_path / "out.html")


def test_compare_finds_the_one_variant_that_got_slower(saved_result, as_file):
    old = saved_result("crypt")
    new = copy.deepcopy(old)
    for run in new["runs"]:
        if run.get("variant") == "force-inline":
            run["bytes"] *= 0.9
    old_file, new_file = as_file(old, "old"), as_file(new, "new")
    status, text = invoke("compare", old_file, new_file)
    assert (status, "4 worse, 16 no difference" in text, "Warning" in text) == (1, True, False)
    assert "force_inline 0.900x 0.900x 1 worse" in text
    assert invoke("compare", new_file, old_file)[0] == 0


@pytest.mark.parametrize("fact", ["host", "cpu", "kernel", "clock"])
def test_unlike_machines_get_a_warning(saved_result, as_file, fact):
    saved = saved_result("crypt")
    files = (
        as_file(saved, "old"),
        as_file(saved | {"environment": saved["environment"] | {fact: "x"}}),
    )
    for command in ("compare", "report"):
        assert f"Warning: the results differ in {fact}:" in invoke(command, *files)[1]


def test_results_of_different_harnesses_are_not_compared(saved_result, as_file):
    with pytest.raises(NostallError, match="no figure in common"):
        invoke("compare", as_file(saved_result("tcp"), "a"), as_file(saved_result("crypt"), "b"))


def test_compare_names_the_figures_that_one_side_lacks(saved_result, as_file):
    saved = saved_result("tcp")

    def without(name):
        runs = [
            run
            for run in saved["runs"]
            if (run["cell"]["row"]["name"], run["cell"]["column"]) != name
        ]
        return as_file(saved | {"runs": runs}, name[1])

    old, new = without(("provoked-137", "skip")), without(("iperf3-300ms-512", "ours"))
    drop = "with drop instead (Cloudflare's method)"
    assert (
        "Not compared, as the old result lacks them: "
        f"137 MiB buffer, provoked: longest stall {drop} "
        f"137 MiB buffer, provoked: another flow's worst wait {drop} "
        f"137 MiB buffer, provoked: throughput {drop} "
        "Not compared, as the new result lacks them: "
        "512 MiB buffer, steady flow: another flow's worst wait with limit on "
        "512 MiB buffer, steady flow: throughput with limit on"
    ) in invoke("compare", old, new)[1]
    assert "Not compared" not in invoke("compare", old, old)[1]

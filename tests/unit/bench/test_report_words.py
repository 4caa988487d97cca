# SPDX-License-Identifier: GPL-2.0-only
"""A report can be read with no knowledge of the lab, on a terminal of 80 columns."""

import re
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace as Fields

import pytest

from nostall_bench.crypt.settings import VARIANTS
from nostall_bench.report import comparison, page, plots, terminal, views
from nostall_bench.tcp.report import words
from nostall_bench.tcp.rows import ROWS

EVERY_RESULT = sorted((Path(__file__).parents[1] / "results").glob("*.json"))
LAB_WORDS = re.compile(
    r"\b(ours|skip|cells?|bystander|goodput|no-workqueue|force-inline|inline-\w+|same-cpu"
    r"|notsent-lowat|wider-range|socket-option|hardirq|real path|(provoked|iperf3|profile)-\d+)\b"
)
each_result = pytest.mark.parametrize("path", EVERY_RESULT, ids=lambda path: path.stem)


@pytest.fixture
def printed(capsys, monkeypatch):
    def show(path, columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        terminal.show(views.load(path), everything=True)
        return capsys.readouterr().out.rpartition("Raw samples")[0]

    return show


def assert_fits(narrow, wide):
    assert max(map(len, narrow.splitlines())) <= 80
    assert sorted(narrow.replace("─", "").split()) == sorted(wide.replace("─", "").split())


@each_result
def test_no_word_is_broken_at_80_columns(printed, path):
    assert_fits(printed(path, 80), printed(path, 500))


def test_nor_with_every_dm_crypt_variant_on_a_very_fast_disk(printed, saved_result, as_file):
    saved = saved_result("crypt")
    saved["runs"] = [
        run | {"variant": variant, "bytes": run["bytes"] * 100}
        for run in saved["runs"]
        if run.get("variant") == "default"
        for variant in VARIANTS
        if variant != "plain" or run["kind"] == "timed"
    ]
    assert_fits(printed(as_file(saved), 80), printed(as_file(saved), 500))


@each_result
def test_the_labs_names_stay_out_of_the_tables_the_page_and_the_plots(printed, path):
    view = views.load(path)
    html = re.sub(r'(?s)<details class="saved">.*?</details>|src=".*?"', "", page.render([view]))
    drawn = b"".join(plots.as_svg(plot.figure) for plot in plots.of(view.result)).decode()
    labels = " ".join(re.findall(r"<!--(.*?)-->", drawn))
    assert not LAB_WORDS.findall(f"{printed(path, 500)} {html} {labels}")


@each_result
def test_the_page_opens_with_what_it_means_and_the_section_with_its_verdict(path):
    view = views.load(path)
    html = page.render([view]).replace("&#39;", "'")
    opening, section = html.split('<h2 id="result-1">')
    assert view.words.about
    assert view.words.about in opening
    assert view.verdict[0] in opening
    assert ("QEMU emulates" in opening) == (view.result["harness"] != "cipher")
    assert section.splitlines()[1].startswith(f'<p class="verdict">{view.verdict[0]}</p>')


def test_only_a_guest_is_called_emulated(saved_result, as_file):
    saved = saved_result("tcp-path")
    saved["environment"] |= {"clock": "wall", "accelerator": None, "cpu": "Xeon"}
    assert "QEMU" not in page.render([views.load(as_file(saved))])


def test_a_verdict_on_one_run_says_why_that_is_enough(saved_result, shown):
    saved = saved_result("crypt")
    assert "16 better. Within 1% is no difference. One run is enough to judge" in shown(saved)
    saved["environment"]["clock"] = "wall"
    assert "16 inconclusive. Within 2% is no difference. 16 had too few runs" in shown(saved)


def test_several_margins_make_one_sentence():
    margins = {"rate": 0.01, "stall": 0.2, "wait": 0.3}
    compared = [
        Fields(margin=margin, new=Fields(metric=Fields(name=name)))
        for name, margin in margins.items()
    ]
    said = "Within 1%, or 20% for the stall, or 30% for the wait, is no difference."
    assert comparison.margins(compared) == said


def test_each_row_has_words_of_its_own():
    rows = [*ROWS.values(), replace(ROWS["provoked-51"], name="provoked-51 cycles=9", cycles=9)]
    cases = words.cases({"runs": [{"cell": {"row": asdict(row)}} for row in rows]})
    assert len(set(cases.values())) == len(rows)
    assert cases["provoked-6"] == "6 MiB buffer, provoked"
    assert cases["provoked-published-512"] == "512 MiB buffer, provoked, 5 s fast and 15 s slow"
    assert cases["reader-20ms-137"] == "137 MiB buffer, slow reader, 20 ms round trip"
    for row in rows:
        forced = row.trigger == "offloads-off" or (row.scripted and row.workload != "connections")
        assert forced == ("provoked" in words.describe(row))

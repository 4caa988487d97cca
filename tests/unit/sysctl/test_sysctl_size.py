# SPDX-License-Identifier: GPL-2.0-only
import itertools

import pytest

from nostall import units
from nostall.errors import CheckFailedError, NostallError
from nostall.sysctl.files import profiles
from nostall.sysctl.sizing import output, refusal
from nostall.sysctl.sizing.need import Need
from sysctl_image import ETC, as_json, audited, nostall, notes, problems

PUBLISHED = ("size", "--rtt", "300ms", "--rate", "3500Mb/s", "--ram", "64GiB")


def test_on_6_1_it_gives_the_published_values():
    assert as_json(*PUBLISHED, "--kernel", "6.1")["settings"] == {
        "net.ipv4.tcp_rmem": "8192 262144 536870912",
        "net.ipv4.tcp_wmem": "4096 16384 536870912",
        "net.ipv4.tcp_adv_win_scale": "-2",
        "net.ipv4.tcp_collapse_max_bytes": "1048576",
        "net.ipv4.tcp_notsent_lowat": "131072",
    }


def test_the_limit_that_we_advise_is_the_profiles():
    line = f"{profiles.COLLAPSE_LIMIT_KEY} = {profiles.COLLAPSE_LIMIT_BYTES}"
    assert line in profiles.file_of("collapse-limit").read_text().splitlines()


def test_a_later_kernel_needs_half_the_buffer_for_that_window():
    sized = as_json(*PUBLISHED, "--kernel", "6.12", "--flows", "3")
    assert (sized["window_bytes"], sized["worst_case_bytes"]) == (128 << 20, 3 * 512 << 20)
    assert sized["settings"]["net.ipv4.tcp_rmem"] == "8192 262144 268435456"
    assert "net.ipv4.tcp_adv_win_scale" not in sized["settings"]
    assert "3500 Mb/s x 300 ms / 8 = 131,250,000 bytes" in sized["file"]


def test_it_refuses_what_the_host_cannot_carry_and_says_what_fits():
    done = nostall(*PUBLISHED, "--kernel", "6.12", "--flows", "100")
    assert (done.returncode, done.stdout) == (1, "")
    assert "--flows 37 fits" in done.stderr
    need = Need(0.3, 3.5e9, 37, 64 << 30, (6, 12))
    assert refusal.size(need).tcp_mem[2] <= 32 << 30
    with pytest.raises(CheckFailedError, match="cannot carry"):
        refusal.size(need._replace(flows=38))
    with pytest.raises(CheckFailedError, match="at most 28633 Mb/s"):
        refusal.size(need._replace(rate=100e9))


def test_every_sized_file_passes_audit(tmp_path):
    for rate, flows, kernel in itertools.product((1e6, 2e8, 1e9, 1e10), (1, 20), ("6.1", "7.3")):
        version = tuple(map(int, kernel.split(".")))
        text = output.as_file(refusal.size(Need(0.3, rate, flows, 512 << 30, version)))
        report = audited(tmp_path, {f"{ETC}/a.conf": text}, kernel, 512 << 30)
        assert problems(report) == []
        assert "below-default" not in notes(report)


@pytest.mark.parametrize(
    ("parse", "texts", "value"),
    [
        (units.seconds, ["300ms", "0.3s", " 300 MS ", "300000us", ".3sec"], 0.3),
        (units.bits_per_second, ["3.2Gbit", "3200Mb/s", "3.2 Gbps", "3.2g", "400MB/s"], 3.2e9),
        (units.size_in_bytes, ["64GiB", "64G", "65536 MiB", "64gi"], 64 << 30),
    ],
)
def test_units(parse, texts, value):
    assert [parse(text) for text in texts] == pytest.approx([value] * len(texts))
    for bad in ("300", "", "0" + texts[0].lstrip("0123456789."), "-1s", "3,5G", "1e9", "nan", "3x"):
        with pytest.raises(NostallError, match="with a unit, such as"):
            parse(bad)

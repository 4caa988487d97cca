# SPDX-License-Identifier: GPL-2.0-only
"""No secret reaches any output, or any file that all can read."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from nostall import hiding
from nostall.cli.sysctl.group import sysctl
from sysctl_image import ETC, audited, nostall, plant, problems

ADDRESS, KEY = "2001:db8:1:2:3:4:feed:abcd", "0badcafe-00000001-00000002-feedabcd"
VLAN = "net.ipv6.conf.eth0.100.stable_secret"
TEXTS = [
    f"{VLAN} = {ADDRESS}",
    f"{VLAN}=fd00::feed:abcd",
    f"# {VLAN} = {ADDRESS}",
    f"# the old key was {KEY}",
    f"vm.swappiness = 10 # {KEY}",
    f"net.ipv4.tcp_fastopen_key =\n{KEY},{KEY}",
    "net.ipv4.tcp_fastopen_key = \\\n  1-2-feed-abcd",
    f"net.ipv6.conf.lo.stable_secret =\n{ADDRESS.upper()}",
    "net.ipv6.conf.lo.stable_secret\n= ::feed:abcd",
    "net.ipv6.conf.lo.stable_secret:fd00::feed:abcd",
    "net.ipv6.conf.lo.s* = fd00::feed:abcd",
    f"net.ipv6.conf.lo.stabel_sceret = '{ADDRESS}'",
    "echo fd00::feed:abcd > /proc/sys/net/ipv6/conf/lo/stable_secret",
    f"vm.swappiness = 1 {'0' * 50} {ADDRESS}",
]


@pytest.mark.parametrize("text", TEXTS)
def test_in_no_form_does_it_get_out(tmp_path, text):
    content = f"kernel.panic = 5 # mended\n{text}\n"
    image = plant(tmp_path / "image", {f"{ETC}/a.conf": content})
    given = plant(tmp_path, {"b.conf": content, "a.conf": "kernel.panic = 5\n"}) / "b.conf"
    shown = ""
    for words in (
        ["audit", "--all", "--root", image],
        ["audit", "--json", "--root", image],
        ["fix", "--dry-run", "--root", image],
        ["waive", "--reason=x", "--root", image],
        *(["export", tool, given] for tool in ("ansible", "tuned", "docker")),
        ["apply", given, "--force", "--root", image],
        ["apply", tmp_path / "a.conf", "--root", image],
        ["undo", "--dry-run", "--root", image],
    ):
        done = CliRunner().invoke(sysctl, list(map(str, words)))
        shown += f"{done.output}{done.exception}"
    assert "Dry run: the apply" in shown
    readable = [file for file in (image / "etc").rglob("*") if file.is_file()]
    assert "feed" not in (shown + "".join(file.read_text() for file in readable)).lower()


def test_all_that_is_printed_passes_through_the_hiding():
    done = nostall("audit", f"--{KEY}", f"{VLAN}={ADDRESS}")
    assert "(secret)" in done.stderr
    assert "feed" not in done.stderr + nostall("undo", f"{VLAN}={ADDRESS}").stderr


def test_a_repaired_pipe_keeps_its_secret():
    text = f"net.ipv4.tcp_fastopen_key = {KEY}\n"
    done = subprocess.run(
        [sys.executable, "-m", "nostall", "sysctl", "fix", "-"],
        input=text,
        capture_output=True,
        text=True,
    )
    assert (done.stdout, "feed" in done.stderr) == (text, False)


@pytest.mark.parametrize(
    "text",
    [
        "# ------------ :::::::: ------------",
        "# the router is 2001:db8::1, at 00:11:22:33:44:55 since 2027-01-02 12:30:00",
        "net.ipv4.ip_local_reserved_ports = 80-90,100-110",
        "net.ipv4.ipfrag_secret_interval = 600",
        "# stable_secret is set elsewhere",
        "6e6f7374-616c-4c00-8000-726f6f740000",
    ],
)
def test_ordinary_text_stays(text):
    assert hiding.hide_in_file(text) == text


def test_other_commands_addresses_stay_and_json_stays_json():
    assert hiding.hide(text := f"[{ADDRESS}]:443 {ADDRESS}") == text
    document = {VLAN: {"message": f'`{VLAN} = {ADDRESS}` and "{VLAN}=1"'}}
    assert json.loads(hiding.hide(json.dumps(document, indent=2)))[VLAN] == {
        "message": f'`{VLAN} = (secret)` and "{VLAN}=(secret)"'
    }


def test_what_the_last_release_stored_with_a_secret_still_works_and_does_not_show_it(tmp_path):
    waiver = (
        f'[[waiver]]\ncode = "unknown-key"\nkey = "{VLAN}"\nvalue = "{ADDRESS}"\nreason = "x"\n'
    )
    files = {f"{ETC}/a.conf": TEXTS[0], "etc/nostall/waivers.toml": f"format_version = 1\n{waiver}"}
    report = audited(tmp_path, files)
    assert (problems(report), len(report.waived)) == ([], 1)
    for host, value in enumerate([ADDRESS, "::feed"]):
        document = report.as_json() | {"settings": {VLAN: {"next_boot": value}}}
        plant(tmp_path, {f"audits/{host}.json": json.dumps(document)})
    summary = nostall("summary", tmp_path / "audits", "--json").stdout
    assert (VLAN in summary, "feed" in summary) == (True, False)

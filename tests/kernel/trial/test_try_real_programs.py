# SPDX-License-Identifier: GPL-2.0-only
"""The one-file build on Python 3.9, with curl and fio. tests/lab/trial runs these."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

import disks
import sysctl_host
from nostall import process
from nostall.crypt import mapper, persist
from nostall_bench.crypt import disks as scratch
from nostall_bench.crypt.settings import PUBLISHED
from nostall_bench.net import network
from nostall_bench.run import measuring
from operator_shell import run_as_printed

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(
        os.environ.get("NOSTALL_LAB_CLOCK") != "instructions",
        reason="on the wall clock, the host's load would decide",
    ),
]
ROOT = Path(__file__).parents[3]
NOSTALL = Path(sys.prefix, "bin/python3.9"), "-I", "-S", ROOT / "dist/nostall.pyz"
URL = f"http://{network.SENDER_ADDRESS}/"
NGINX = """user root; daemon off; pid /run/nginx.pid; error_log stderr; events {}
http { access_log off; sendfile on; TEMPORARY server { listen 80; root /run/served; } }
"""


def tried(*words, inside=list):
    """`inside` wraps the command."""
    command = [*NOSTALL, "try", "--json", "--rounds=6", *words]
    done = subprocess.run(list(map(str, inside(command))), capture_output=True, text=True)
    print(f"\n$ nostall try {' '.join(map(str, words))}\n{done.stderr}")
    saved = json.loads(done.stdout)
    assert done.returncode == (saved["verdict"] != "better")
    return saved


@pytest.fixture(autouse=True)
def host():
    with sysctl_host.blank_host():
        yield


@pytest.fixture(scope="module")
def download():
    """curl, 200 ms from an nginx whose own buffers are large."""
    served = Path("/run/served")
    served.mkdir()
    for name, mib in (("big", 100), ("small", 2)):
        with (served / name).open("wb") as file:
            file.truncate(mib << 20)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    temporary = "".join(f"{kind}_temp_path /run/{kind};" for kind in kinds)
    (served / "conf").write_text(NGINX.replace("TEMPORARY", temporary))
    with network.long_path(200, 2000) as path:
        path.sender.run("sysctl", "net.ipv4.tcp_wmem=4096 16384 67108864")
        with process.background(
            *path.sender.command("nginx", "-e", "stderr", "-c", served / "conf")
        ):
            while ":80 " not in path.sender.run("ss", "-ltn"):
                time.sleep(0.1)
            yield lambda name, *change: tried(
                *(*change, "--", "curl", "-fso", "/dev/null", URL + name),
                inside=lambda command: path.receiver.command(*command),
            )


def test_larger_buffers_are_better_for_curl_on_a_long_path(download):
    saved = download("big", "conservative")
    assert saved["verdict"] == "better"
    assert not any("never reached net.ipv4.tcp_rmem" in note for note in saved["notes"])


def test_a_harmful_value_is_worse(download):
    assert download("small", "net.ipv4.tcp_window_scaling=0", "--force")["verdict"] == "worse"


def test_an_irrelevant_key_is_neither(download):
    saved = download("small", "net.core.somaxconn=8192")
    assert saved["verdict"] in ("same", "inconclusive")
    assert "never reached net.core.somaxconn" in saved["notes"][0]


def test_each_run_waits_for_the_ports_of_the_last(tmp_path):
    client = tmp_path / "client.py"
    client.write_text(
        "import re, socket\n"
        "print(re.search(r'tw \\d+', open('/proc/net/sockstat').read())[0])\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        "for _ in range(400):\n"
        "    socket.create_connection(server.getsockname()).close()\n"
        "    server.accept()[0].close()\n"
    )
    with network.namespace("ports") as place:
        place.ip("link set lo up")
        saved = tried(
            *("many-connections", r"--figure=tw (\d+)", "--", sys.executable, "-S", client),
            inside=lambda command: place.command(*command),
        )
    assert max(run["figure"] for run in saved["runs"]) < 300


def test_inline_under_fio_agrees_with_bench_crypt_and_can_be_kept():
    variants = "default", "force-inline"
    settings = replace(PUBLISHED, variants=variants, patterns=("read",), trace=False)
    runs = measuring.measure(replace(settings, rounds=1, milliseconds=100, disk_mib=8))["runs"]
    default, inline = (
        statistics.median(r["bytes"] / r["milliseconds"] for r in runs if r.get("variant") == name)
        for name in variants
    )
    with (
        scratch.ram_disk(disks.DISK_MIB) as disk,
        disks.volume("data", disks.table_for(disk)) as node,
    ):
        disks.write(node, 0, bytes(disks.DISK_MIB << 19))
        fio = "fio", "--name=a", f"--filename={node}", "--direct=1", "--rw=read", "--bs=4k"
        fio += "--thread", "--time_based", "--runtime=100ms", "--output-format=json"
        figure = r'--figure="read" : \{[^}]*?"iops" : ([0-9.]+)', "--higher-is-better"
        saved = tried("--inline=data", *figure, "--keep", "--", *fio)
        print(f"bench crypt: {inline / default:.3f}x. try: {saved['ratio']:.3f}x.")
        assert (saved["verdict"], saved["notes"]) == ("better", [])
        assert saved["ratio"] == pytest.approx(inline / default, rel=0.1)
        assert all("volume_latency_seconds" in run["effects"] for run in saved["runs"])

        (rule,) = persist.RULES.glob("90-nostall-*")
        assert mapper.inline_status("data").on
        run_as_printed(saved["keep_command"].replace(" on ", " off "))
        assert not rule.exists()

        missed = tried("--inline=data", "--", "true")
        assert "never reached force_inline" in missed["notes"][0]
        assert not mapper.inline_status("data").on

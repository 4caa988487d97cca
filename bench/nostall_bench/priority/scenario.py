# SPDX-License-Identifier: GPL-2.0-only
"""nginx behind a slow link with too large a queue, with and without the profile."""

import contextlib
import importlib.util
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall_bench.net import transfer, tuning
from nostall_bench.net.network import SENDER_ADDRESS, Namespace, long_path
from nostall_bench.priority.settings import PrioritySettings, Run
from nostall_bench.records import Batches

PORT = 8080
FILE_BYTES = {"bulk": 1 << 30, "urgent": 16 << 10}
BULK_STREAMS = 4
PACKET_BITS = 1514 * 8
START_SECONDS = 60
# One process, which stays in the foreground, and writes nowhere but its own folder.
NGINX_CONFIG = f"""
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path tmp;
    proxy_temp_path tmp;
    fastcgi_temp_path tmp;
    uwsgi_temp_path tmp;
    scgi_temp_path tmp;
    server {{
        listen {SENDER_ADDRESS}:{PORT} http2;
        root .;
    }}
}}
"""
# The kernel's own defaults, whatever this machine has set.
DEFAULTS = {
    "net.core.default_qdisc": "pfifo_fast",
    "net.ipv4.tcp_congestion_control": "cubic",
    "net.ipv4.tcp_notsent_lowat": "4294967295",
    "net.ipv4.tcp_wmem": "4096 16384 4194304",
}


@contextlib.contextmanager
def _nginx(server: Namespace) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, size in FILE_BYTES.items():
            (folder / file).touch()
            os.truncate(folder / file, size)
        (folder / "nginx.conf").write_text(NGINX_CONFIG)
        command = server.command("nginx", "-p", folder, "-c", "nginx.conf", "-e", "log")
        with process.background(*command, stderr=subprocess.DEVNULL) as nginx:
            # It writes this once it listens.
            deadline = time.monotonic() + START_SECONDS
            while not (folder / "nginx.pid").exists():
                if nginx.poll() is not None or time.monotonic() > deadline:
                    log = (folder / "log").read_text() if (folder / "log").exists() else ""
                    raise NostallError(f"nginx did not start; it needs its HTTP/2 module: {log}")
                time.sleep(0.05)
            yield


def _run_variant(settings: PrioritySettings, variant: str) -> Run:
    values = DEFAULTS | (tuning.profile(variant) if variant != "default" else {})
    held_ms = settings.queue_ms + settings.rtt_ms / 2
    packets = max(2, round(held_ms * settings.rate_mbit * 1000 / PACKET_BITS))
    with long_path(settings.rtt_ms, settings.rate_mbit, queue_packets=packets) as network:
        # The router's queue is counted in packets, so they must be a wire's size.
        network.sender.ip("link set eth0 gso_max_segs 1")
        # This key belongs to the whole machine, so set what it would give.
        own = dict(values)
        qdisc = own.pop("net.core.default_qdisc")
        network.sender.run("tc", "qdisc", "add", "dev", "eth0", "root", qdisc)
        tuning.tune(network.sender, own)
        with _nginx(network.sender):
            seen = network.receiver.python(
                transfer.source("nostall_bench.priority", "client.py"),
                *(SENDER_ADDRESS, PORT, BULK_STREAMS, settings.lead_seconds),
            )
    run: Run = {"variant": variant, "sysctls": values} | seen
    return run


def run(settings: PrioritySettings) -> Batches[Run]:
    process.require("ethtool", "ip", "sysctl", "tc")
    if not process.find("nginx") or not importlib.util.find_spec("h2"):
        raise NostallError(
            "this needs nginx and Python's h2: run `make dev`, or on Debian install "
            "nginx and python3-h2"
        )
    return settings.run_rounds(lambda variant: _run_variant(settings, variant), {})

# SPDX-License-Identifier: GPL-2.0-only
"""The same connections under one port range, a range twice as wide, and the socket option."""

import json
import socket
import statistics

from nostall import process
from nostall_bench.connect import client
from nostall_bench.connect.runs import Run
from nostall_bench.connect.settings import ConnectSettings
from nostall_bench.net import transfer, tuning
from nostall_bench.net.network import namespace
from nostall_bench.records import Batches

FIRST_PORT = 2048
BAND_PERCENT = 5
FILL_PERCENT = 90


def _run_variant(settings: ConnectSettings, variant: str) -> Run:
    ports = settings.ports * (2 if variant == "wider-range" else 1)
    span = FIRST_PORT, FIRST_PORT + ports - 1
    band, bands = settings.ports * BAND_PERCENT // 100, FILL_PERCENT // BAND_PERCENT
    program = transfer.script("nostall_bench.connect", "client.py")
    with namespace("connect") as place:
        place.ip("link set lo up")
        tuning.tune(place, {"net.ipv4.ip_local_port_range": "{} {}".format(*span)})
        own_range = span if variant == "socket-option" else ()
        times = json.loads(place.run(*program, band * bands, *own_range))
    return {
        "variant": variant,
        "ports": ports,
        "bands": [
            {
                "connections": (number + 1) * band,
                "median_ns": statistics.median(times[number * band : (number + 1) * band]),
            }
            for number in range(bands)
        ],
    }


def run(settings: ConnectSettings) -> Batches[Run]:
    process.require("ip", "sysctl")
    skipped = {}
    try:
        with socket.socket() as trial:
            client.set_range(trial, FIRST_PORT, FIRST_PORT + 1)
    except OSError:
        skipped["socket-option"] = "this kernel has no IP_LOCAL_PORT_RANGE, which came in 6.3"
    return settings.run_rounds(lambda variant: _run_variant(settings, variant), skipped)

# SPDX-License-Identifier: GPL-2.0-only
"""Record what `nostall flows` sees of planted limits, for tests/unit/flows/test_flow_recordings.py.

    nostall vm run --flavour debian --series 6.1 --clock instructions -- \\
        python tests/kernel/record_flows.py SEED ROUNDS FILE.json.xz [KIND...]

Each round has every kind once, on a path that the seed draws. The file holds the samples as they
were read, and the kind that was planted. It holds no verdict.
"""

import json
import lzma
import os
import random
import sys
from pathlib import Path

import planted_flows
from nostall.flows import sampling
from nostall.flows.records import Sample
from nostall.lab.vm.initramfs import inside_lab
from planted_flows import KINDS, Case

FORMAT_VERSION = 1
SECONDS = 3
RTTS_MS = (1, 3, 10, 30, 100, 300)
RATES_MBIT = (10, 30, 100, 300, 1000)


def draw(chance, kind, congestion):
    while True:
        case = Case(
            kind,
            chance.choice(RTTS_MS),
            chance.choice(RATES_MBIT),
            congestion,
            share=round(chance.uniform(0.1, 0.4), 2),
            jitter=chance.choice((0, 0.04)),
            ipv6=chance.random() < 0.3,
        )
        # Filling the longest and fastest paths several times over outgrows the ample buffers.
        too_large = KINDS[kind].fills_path and case.in_flight > 4_000_000
        if case.in_flight >= KINDS[kind].least_in_flight and not too_large:
            return case


def record(net, case):
    ends = {
        "sender": planted_flows.place(net.sender),
        "receiver": planted_flows.place(net.receiver),
    }
    with planted_flows.planted(net, case) as cgroup, planted_flows.transfer(net, case, cgroup):
        watch = sampling.watch(SECONDS, sampling.Selection(), list(ends.values()))
    seen = {connection.namespace: connection.observation for connection in watch.connections}
    return {
        "case": case._asdict(),
        "kind": KINDS[case.kind]._asdict(),
        "ends": {
            end: seen[place]._asdict()
            | {
                "samples": dict(
                    zip(Sample._fields, zip(*seen[place].samples, strict=True), strict=True)
                )
            }
            for end, place in ends.items()
            if place in seen
        },
    }


def save(document, file):
    file.write_bytes(lzma.compress(json.dumps(document, separators=(",", ":")).encode(), preset=0))


def main(seed, rounds, file, *kinds):
    if not inside_lab():
        sys.exit("this writes sysctls: run it in the guest, with `nostall vm run`")
    chance, recorded = random.Random(int(seed)), []
    document = {
        "format_version": FORMAT_VERSION,
        "kernel": os.uname().release,
        "seed": int(seed),
        "cases": recorded,
    }
    with planted_flows.path() as net:
        for turn in range(int(rounds)):
            for number, kind in enumerate(kinds or KINDS):
                case = draw(chance, kind, ("cubic", "bbr")[(int(seed) + turn + number) % 2])
                print(case, flush=True)
                recorded.append(record(net, case))
                save(document, Path(file))


if __name__ == "__main__":
    main(*sys.argv[1:])

# SPDX-License-Identifier: GPL-2.0-only
"""Findings about limits too small for a server. test_sysctl_harm.py shows each."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl.audit.findings import Finding, about_key
from nostall.sysctl.audit.rules.memory import DEFAULT_PRESSURE_SHARE, RMEM, TCP_MEM, WMEM
from nostall.sysctl.predict.prediction import Prediction
from nostall.units import show_bytes

PORTS = "net/ipv4/ip_local_port_range"
FEWEST_PORTS = 1024
SMALLEST_BUFFER = 64 << 10
# A protocol is starved below an eighth of TCP's usual share of the RAM, unless that is this much.
ENOUGH_FOR_SOCKETS = 32 << 20
LEAST_DIRTY = 1 << 20
_DIRTY_BYTES, _DIRTY_RATIO = "vm/dirty_bytes", "vm/dirty_ratio"
# The first field that holds sockets back, and how.
_IN_PAGES = {
    TCP_MEM: (1, "TCP lets no socket's buffers grow, so connections on long paths are slow"),
    "net/ipv4/udp_mem": (2, "UDP drops what arrives, whatever room each socket has"),
}
_OVERCOMMIT, _RATIO, _KBYTES = (f"vm/overcommit_{name}" for name in ("memory", "ratio", "kbytes"))

# The least that passes, far below any default, and what happens at the limit.
FLOORS = {
    "net/core/somaxconn": (
        128,
        "A listener holds about {} connections that wait to be accepted. Further clients are "
        "ignored, and try again only after a second",
    ),
    "net/ipv4/neigh/default/gc_thresh3": (
        128,
        "Once {} neighbours are in use, no packet can be sent to another on the same network",
    ),
    "net/netfilter/nf_conntrack_max": (
        2048,
        "Once {} connections are tracked, closed ones too, the packets of new ones are dropped",
    ),
    "fs/file-max": (8192, "Once {} files and sockets are open in all, only root can open another"),
    "fs/nr_open": (4096, "No program, even root's, can raise its limit of open files above {}"),
    "fs/inotify/max_user_instances": (16, "Only {} of a user's programs can watch files at once"),
    "fs/inotify/max_user_watches": (1024, "A user's programs can watch only {} files in all"),
    "kernel/pid_max": (4096, "At about {} processes and threads, no more can be started"),
    "kernel/threads-max": (1024, "At {} processes and threads, no more can be started"),
    "vm/max_map_count": (8192, "A program with {} mappings can map no more memory"),
}
# To older kernels, 0 means no limit.
_UNLIMITED_AT_0 = ("net/netfilter/nf_conntrack_max",)


def rate_at_100_ms(window: int) -> str:
    return f"at most {window * 80 / 1e6:.2g} Mb/s on a round trip of 100 ms"


def judge(prediction: Prediction) -> Iterator[Finding]:
    for path, effect in _too_small(prediction):
        if line := prediction.decider(path):
            message = f"{effect}. Raise it, or delete the line."
            mild = not prediction.is_local(line)
            yield about_key("limit-too-small", line, path, message, mild=mild)


def _too_small(prediction: Prediction) -> Iterator[tuple[str, str]]:
    host, taken = prediction.host, prediction.settled.values
    for path, (least, effect) in FLOORS.items():
        for value in prediction.numbers(path)[:1] if path in taken else ():
            if value < least and (value or path not in _UNLIMITED_AT_0):
                yield path, effect.format(value)
    if (ports := prediction.numbers(PORTS)) and (count := ports[1] - ports[0] + 1) < FEWEST_PORTS:
        yield PORTS, f"Only {count} connections to one address and port can be open at once"
    for path, does in ((RMEM, "receives"), (WMEM, "sends")):
        # A socket keeps the size that it starts with, even above the maximum.
        if (sizes := prediction.numbers(path)) and (most := max(sizes[1:])) < SMALLEST_BUFFER:
            # One large write can overfill a send buffer many times over.
            rate = rate_at_100_ms(most) if path == RMEM else "small writes are slow on a long path"
            yield path, f"A connection {does} through a buffer of {show_bytes(most)}: {rate}"
    enough = min((host.ram or 0) // DEFAULT_PRESSURE_SHARE // 8, ENOUGH_FOR_SOCKETS)
    for path, (first_field, effect) in _IN_PAGES.items():
        if path in taken and (pages := prediction.numbers(path)):
            size = min(pages[first_field:]) * host.page_size
            if size < (enough or ENOUGH_FOR_SOCKETS // 8):
                yield path, f"This key counts pages. From {show_bytes(size)} in all, {effect}"
    dirty = prediction.numbers(_DIRTY_BYTES)
    if dirty and (0 < dirty[0] < LEAST_DIRTY or dirty == prediction.numbers(_DIRTY_RATIO) == [0]):
        yield (
            _DIRTY_BYTES if dirty[0] else _DIRTY_RATIO,
            f"Once {show_bytes(dirty[0])} wait to be written, each program that writes a file "
            "waits for the disk",
        )
    if host.ram and prediction.numbers(_OVERCOMMIT) == [2]:
        ratio, kbytes = (sum(prediction.numbers(path)) for path in (_RATIO, _KBYTES))
        if 0 <= (allowed := kbytes << 10 or host.ram * ratio // 100) < host.ram // 4:
            yield (
                _KBYTES if kbytes else _RATIO,
                f"With vm.overcommit_memory at 2, programs can allocate only {show_bytes(allowed)} "
                f"of the {show_bytes(host.ram)}, and the swap",
            )

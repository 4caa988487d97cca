# SPDX-License-Identifier: GPL-2.0-only
"""The sysctls under which the network harnesses run."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from nostall import process
from nostall.proc import ram
from nostall.sysctl.files import profiles, syntax
from nostall.sysctl.host import live
from nostall_bench.net.network import Namespace
from nostall_bench.run import leftovers

FOOTPRINT = "adds network namespaces, raises TCP's memory limits, turns HyStart off and loads CPUs"
HYSTART = Path("/sys/module/tcp_cubic/parameters/hystart")
# Cloudflare's published settings before the change.
BEFORE = {
    "net.ipv4.tcp_rmem": "8192 2097152 16777216",
    "net.ipv4.tcp_wmem": "4096 16384 33554432",
    "net.ipv4.tcp_notsent_lowat": "4294967295",
}


def profile(name: str) -> dict[str, str]:
    lines = syntax.as_systemd(name, profiles.file_of(name).read_bytes()).lines
    return {line.path.replace("/", "."): line.value for line in lines if line.value}


def tune(end: Namespace, values: Mapping[str, object]) -> None:
    end.run("sysctl", *(f"{key}={value}" for key, value in values.items()))


@contextlib.contextmanager
def for_long_paths() -> Iterator[None]:
    """The two settings that no namespace has for itself."""
    # Three hosts share one kernel's TCP memory here, and its pressure is not what we measure.
    tcp_mem = " ".join([str(ram.memory_pages() * 3 // 4)] * 3)
    if not HYSTART.exists():
        process.run("modprobe", "tcp_cubic")
    with (
        leftovers.setting(live.path_of("net.ipv4.tcp_mem"), tcp_mem),
        # HyStart leaves slow start early, and at 300 ms cubic then needs minutes to fill the path.
        leftovers.setting(HYSTART, "0"),
    ):
        yield

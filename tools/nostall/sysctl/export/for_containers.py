# SPDX-License-Identifier: GPL-2.0-only
"""A pod's securityContext, and the flags for `docker run`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

from nostall.sysctl import keys
from nostall.sysctl.export.items import Export, Item, heading
from nostall.sysctl.files.sources import File
from nostall.sysctl.host.facts import LIMIT
from nostall.sysctl.keys import names
from nostall.text import printable

# Docker and the kubelet refuse the rest, even keys that the kernel keeps for each namespace.
_ACCEPTED = re.compile(
    r"net/.*|fs/mqueue/.*|kernel/(msg(max|mnb|mni)|sem|shm(all|max|mni|_rmid_forced))"
)
# Those of the safe set that came after 1.22. Pod Security's baseline has the same dates.
_SAFE_FROM = {
    "1.27": ("ip_local_reserved_ports",),
    "1.29": (
        "tcp_fin_timeout",
        "tcp_keepalive_intvl",
        "tcp_keepalive_probes",
        "tcp_keepalive_time",
    ),
    "1.32": ("tcp_rmem", "tcp_wmem"),
    "1.37": ("tcp_notsent_lowat", "tcp_slow_start_after_idle"),
}
_OWN_INTERFACE = "eth0"


def _for_container(items: Sequence[Item]) -> tuple[list[Item], list[str]]:
    kept, remarks = [], []
    large = any(item.falls_back for item in items)
    for item in items:
        path, key = item.line.path, item.key
        if names.is_pattern(path) or not re.fullmatch(r"[\w./-]+", item.name):
            why = "Only single keys with plain names can be set in a container."
        elif not _ACCEPTED.fullmatch(path) or (key and key.container == "shared"):
            why = "It cannot be set from a container: set it on the host."
        elif item.falls_back or (large and path == LIMIT):
            why = (
                "Apply it on the host, where it falls back on a kernel without the patch. A "
                "container starts with the host's value."
            )
        elif key and key.removed:
            why = f"Linux {key.removed} and later do not have it."
        elif keys.interface_of(path) not in (None, "lo", _OWN_INTERFACE):
            why = f"A container starts with no interface but lo and {_OWN_INTERFACE}."
        else:
            kept.append(item)
            if not key:
                remarks.append(f"Not verified: whether a container can set {item.name}.")
            elif key.type == "congestion":
                remarks.append(
                    f"{item.value} must be in the host's net.ipv4.tcp_allowed_congestion_control."
                )
            continue
        remarks.append(printable(f"Left out: {item.name} = {item.value}. {why}"))
    return kept, remarks


def _yaml(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def kubernetes(files: Sequence[File], items: Sequence[Item]) -> Export:
    kept, remarks = _for_container(items)
    remarks += _unsafe(kept)
    lines = heading(files, items, "Merge into a pod that does not use hostNetwork.")
    lines += [f"# {remark}" for remark in remarks]
    lines += ["spec:", "  securityContext:", "    sysctls:" + ("" if kept else " []")]
    for item in kept:
        lines += [f"      - name: {_yaml(item.name)}", f"        value: {_yaml(item.value)}"]
    return Export("\n".join(lines) + "\n", remarks)


def _unsafe(kept: Sequence[Item]) -> Iterator[str]:
    since = {f"net.ipv4.{leaf}": each for each, leaves in _SAFE_FROM.items() for leaf in leaves}
    wanted = [i.name for i in kept if i.name in since or not (i.key and i.key.pod_safe)]
    for release in _SAFE_FROM:
        if dated := [name for name in wanted if since.get(name) == release]:
            yield f"Safe from Kubernetes {release}: {', '.join(dated)}."
    if never := [name for name in wanted if name not in since]:
        yield f"Pod Security's baseline refuses {', '.join(never)}: use a privileged namespace."
        yield f"The kubelet needs --allowed-unsafe-sysctls={','.join(wanted)}"
    elif wanted:
        yield (
            f"Before {max(map(since.__getitem__, wanted))}, Pod Security's baseline refuses the "
            f"pod, and the kubelet needs --allowed-unsafe-sysctls={','.join(wanted)}"
        )


def docker(files: Sequence[File], items: Sequence[Item]) -> Export:
    kept, remarks = _for_container(items)
    flags, of_endpoint = [], []
    for item in kept:
        if keys.interface_of(item.line.path) != _OWN_INTERFACE:
            flags.append(f"--sysctl {shlex.quote(f'{item.name}={item.value}')}")
        elif re.fullmatch(r"[\w -]+", item.value):
            name = item.name.replace(f".{_OWN_INTERFACE}.", ".IFNAME.")
            of_endpoint.append(f"{name}={item.value}")
        else:
            remarks.append(f"Left out: {item.name}. Docker cannot pass its value to an interface.")
    if of_endpoint:
        # From API 1.48 Docker refuses these as --sysctl. The option is a line of CSV.
        option = f',"driver-opt=com.docker.network.endpoint.sysctls={",".join(of_endpoint)}"'
        flags.append(f'--network "name=${{NETWORK:-bridge}}"{shlex.quote(option)}')
        remarks.append(
            f"Keys of {_OWN_INTERFACE} go with its network, which needs Docker API 1.46. To choose "
            "that network, set NETWORK instead of giving --network."
        )
    use = "Run as `sh THIS-FILE [OPTION...] IMAGE`, without --network host, or copy the flags."
    lines = [*heading(files, items, use), *(f"# {remark}" for remark in remarks)]
    lines.append(" \\\n  ".join(["exec docker run", *flags, '"$@"']))
    return Export("\n".join(lines) + "\n", remarks)

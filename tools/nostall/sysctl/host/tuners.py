# SPDX-License-Identifier: GPL-2.0-only
"""Services that write keys after the loaders have run: ufw, TuneD, Docker, kubelet and bpftune."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nostall.sysctl.files import syntax
from nostall.sysctl.files.root import NULL_DEVICE, Root
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.host import tuned
from nostall.sysctl.host.tuned import Profiles
from nostall.text import encode

_UNITS = "/etc/systemd/system"
_WITH_KUBE_PROXY = (
    *("kubelet", "kube-proxy", "k3s", "k3s-agent", "rke2-server", "rke2-agent", "k0sworker"),
)
# From setupKernelTunables() in kubelet's source.
_KUBELET = {
    "vm/overcommit_memory": "1",
    "vm/panic_on_oom": "0",
    "kernel/panic": "10",
    "kernel/panic_on_oops": "1",
    "kernel/keys/root_maxkeys": "1000000",
    "kernel/keys/root_maxbytes": "25000000",
}


class Tuners(NamedTuple):
    tuned: Profiles = Profiles()
    bpftune: bool = False
    ufw: Sequence[Line] = ()
    docker: Sequence[Line] = ()
    kubelet: Sequence[Line] = ()
    kube_proxy: bool = False  # whether it is likely to run

    @property
    def paths(self) -> list[str]:
        lines = (*self.ufw, *self.docker, *self.kubelet)
        return [*self.tuned.settings, *(line.path for line in lines)]


def read(root: Root) -> Tuners:
    enabled = root.names_in(f"{_UNITS}/multi-user.target.wants")
    starting = {unit.removesuffix(".service") for unit in enabled}

    def starts(daemon: str) -> bool:
        return daemon in starting and not _is_masked(root, daemon)

    def is_off(daemon: str) -> bool:
        """Without a unit, something other than systemd can start it."""
        units = (f"{lib}/systemd/system/{daemon}.service" for lib in ("/usr/lib", "/lib"))
        return not starts(daemon) and (daemon in starting or any(map(root.has, units)))

    found = Tuners(bpftune=starts("bpftune") or root.has("/run/bpftune"))
    active = root.text("/etc/tuned/active_profile").split()
    if active and (root.has("/run/tuned/tuned.pid") or not is_off("tuned")):
        active += root.text("/etc/tuned/post_loaded_profile").split()
        found = found._replace(tuned=tuned.read(root, active))
    if _variable(root, "/etc/ufw/ufw.conf", "ENABLED") in ("yes", "YES") and not is_off("ufw"):
        file = _variable(root, "/etc/default/ufw", "IPT_SYSCTL")
        found = found._replace(ufw=syntax.as_procps(file, encode(root.text(file))))
    forwarding_off = r'"ip-forward"\s*:\s*false'
    if starts("docker") and not re.search(forwarding_off, root.text("/etc/docker/daemon.json")):
        found = found._replace(docker=_lines("docker", {"net/ipv4/ip_forward": "1"}))
    if starts("kubelet"):
        found = found._replace(kubelet=_lines("kubelet", _KUBELET))
    return found._replace(kube_proxy=any(map(starts, _WITH_KUBE_PROXY)))


def _is_masked(root: Root, daemon: str) -> bool:
    try:
        return root.resolve(f"{_UNITS}/{daemon}.service") == NULL_DEVICE
    except OSError:
        return True


def _variable(root: Root, file: str, name: str) -> str:
    """Its last value in a file that a shell reads."""
    found = re.findall(rf"""(?m)^[ \t]*{name}=["']?([^\s"';]*)""", root.text(file))
    return "".join(found[-1:])


def _lines(daemon: str, settings: Mapping[str, str]) -> list[Line]:
    unit = f"{_UNITS}/multi-user.target.wants/{daemon}.service"
    return [Line(unit, 1, path, value) for path, value in settings.items()]

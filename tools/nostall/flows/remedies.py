# SPDX-License-Identifier: GPL-2.0-only
"""Commands that work as printed: for this user, this copy of nostall, and that namespace."""

from __future__ import annotations

import os
import shlex
from typing import NamedTuple

from nostall import advice
from nostall.advice import Advice, own_command
from nostall.flows import tunables
from nostall.flows.records import Memory
from nostall.flows.tunables import HostKeys
from nostall.proc import namespaces
from nostall.proc.ram import total_ram
from nostall.proc.records import Namespace
from nostall.sysctl.audit.rules.memory import DEFAULT_PRESSURE_SHARE
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall.units import show_bytes


class Machine(NamedTuple):
    """What a remedy depends on, beyond the trouble itself."""

    program: str
    is_root: bool
    patched: bool
    ram: int
    page_size: int
    host_namespace: Namespace | None  # None if it is out of reach

    def as_root(self, command: str, namespace: Namespace = namespaces.OWN) -> str:
        if namespace != namespaces.OWN:
            command = f"nsenter {shlex.quote(f'--net={namespace.path}')} {command}"
        return advice.as_root(command, self.is_root)

    def inside(self, command: str, namespace: Namespace) -> str:
        """For a command that needs no root of its own."""
        return command if namespace == namespaces.OWN else self.as_root(command, namespace)

    def applying(self, source: str, file: str, namespace: Namespace = namespaces.OWN) -> str:
        """Put the settings that the command `source` prints into force."""
        if namespace not in (namespaces.OWN, self.host_namespace):
            # The host's files are not a container's, and some keys exist only on the host.
            return f"{source} | {self.as_root('sysctl -e -p -', namespace)}"
        # Under a name of its own, so that one remedy does not replace another.
        apply = self.as_root(f"{self.program} sysctl apply {file}", namespace)
        return f"{source} > {file} && {apply}"

    def setting(self, key: str, value: object, namespace: Namespace = namespaces.OWN) -> str:
        file = f"75-nostall-{key.rpartition('.')[2]}.conf"
        return self.applying(f"echo '{key} = {value}'", file, namespace)

    def setting_on_host(self, text: str, key: str, value: object) -> Advice:
        """For a key that all namespaces share."""
        if self.host_namespace is None:
            return Advice(f"{text} Run this on the host itself.", self.setting(key, value))
        return Advice(text, self.setting(key, value, self.host_namespace))


def this_machine(host: HostKeys) -> Machine:
    return Machine(
        program=own_command(),
        is_root=os.geteuid() == 0,
        patched=live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists(),
        ram=total_ram(),
        page_size=tunables.page_size(),
        host_namespace=host.namespace,
    )


def more_tcp_memory(memory: Memory, machine: Machine) -> Advice:
    """Twice what is in use or the kernel's default, in its proportions, within half the RAM."""
    now = memory.limits[1] if memory.limits else 0
    wanted = max(2 * memory.used, 2 * now, machine.ram // DEFAULT_PRESSURE_SHARE)
    pressure = min(wanted, machine.ram // 3)
    if pressure <= max(now, memory.used * 4 // 3):
        return Advice(
            f"A larger tcp_mem would not be safe with {show_bytes(machine.ram)} of RAM. "
            "Find the sockets that hold the memory.",
            "ss --tcp --memory --numeric --processes",
        )
    limits = (pressure * 3 // 4, pressure, pressure * 3 // 2)
    pages = " ".join(str(limit // machine.page_size) for limit in limits)
    text = f"Let TCP hold {show_bytes(pressure)} before it is squeezed."
    return machine.setting_on_host(text, "net.ipv4.tcp_mem", pages)

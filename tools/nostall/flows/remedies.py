# SPDX-License-Identifier: GPL-2.0-only
"""Commands that change what they name and no more, in the namespace that is at fault."""

from __future__ import annotations

import functools
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nostall import advice
from nostall.advice import Advice
from nostall.errors import NostallError
from nostall.flows.records import Memory
from nostall.flows.tunables import HostKeys
from nostall.proc import files, namespaces
from nostall.proc.ram import total_ram
from nostall.proc.records import Namespace
from nostall.sysctl.audit.rules.memory import DEFAULT_PRESSURE_SHARE
from nostall.sysctl.files import profiles
from nostall.sysctl.host import live
from nostall.units import show_bytes

NEW_CONNECTIONS = "It holds for new connections."
_IN_A_CONTAINER = (
    "To outlast this namespace, it belongs where that is defined, such as Docker's --sysctl or a "
    "pod's securityContext.sysctls."
)


class Machine(NamedTuple):
    """What a remedy depends on, beyond the trouble itself."""

    program: str
    is_root: bool
    patched: bool
    ram: int
    page_size: int
    host_namespace: Namespace | None  # None if it is out of reach
    allowed_congestion: Sequence[str] = ()  # what other namespaces may choose
    overriders: Callable[[tuple[str, ...]], Sequence[str]] = lambda _: ()

    def as_root(self, command: str, namespace: Namespace = namespaces.OWN) -> str:
        if namespace != namespaces.OWN:
            command = f"nsenter {shlex.quote(f'--net={namespace.path}')} {command}"
        return advice.as_root(command, self.is_root)

    def inside(self, command: str, namespace: Namespace) -> str:
        """For a command that needs no root of its own."""
        return command if namespace == namespaces.OWN else self.as_root(command, namespace)

    def setting(
        self, text: str, values: Mapping[str, object], namespace: Namespace, *, try_it: bool = False
    ) -> Advice:
        """`try_it` where the gain depends on the load."""
        if namespace == self.host_namespace:
            return self.setting_on_host(text, values, try_it=try_it)
        # The host's files are not this namespace's, and would change the host at its next boot.
        command = self.as_root(f"sysctl -w {_arguments(values)}", namespace)
        return Advice(f"{text} {_IN_A_CONTAINER}", command)

    def setting_on_host(
        self, text: str, values: Mapping[str, object], *, try_it: bool = False
    ) -> Advice:
        """For keys that all namespaces share."""
        sentences = [text]
        if try_it:
            sentences.append(
                "The gain depends on the load: `nostall try` with the same setting, and "
                "`-- COMMAND`, measures it first."
            )
        if self.host_namespace:
            sentences += self.overriders(tuple(f"{key}={_text(v)}" for key, v in values.items()))
        else:
            sentences.append("Run this on the host itself.")
        command = f"{self.program} sysctl apply {_arguments(values)}"
        return Advice(
            " ".join(sentences), self.as_root(command, self.host_namespace or namespaces.OWN)
        )

    def writing(self, value: object, file: Path) -> str:
        return f"echo {value} | {self.as_root(f'tee {shlex.quote(str(file))}')}"


def _text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, (tuple, list)) else str(value)


def _arguments(values: Mapping[str, object]) -> str:
    return " ".join(f"{key}={shlex.quote(_text(value))}" for key, value in values.items())


def this_machine(host: HostKeys) -> Machine:
    allowed = files.text_of(live.path_of("net.ipv4.tcp_allowed_congestion_control"))
    return Machine(
        program=advice.own_command(),
        is_root=os.geteuid() == 0,
        patched=live.path_of(profiles.COLLAPSE_LIMIT_KEY).exists(),
        ram=total_ram(),
        page_size=files.page_size(),
        host_namespace=host.namespace,
        allowed_congestion=allowed.split(),
        overriders=functools.cache(_overriders),  # many flows share one remedy
    )


def _overriders(settings: tuple[str, ...]) -> list[str]:
    """What will override each KEY=VALUE at the next boot, and what to change there."""
    from nostall.sysctl.change import applying
    from nostall.sysctl.host.facts import Target

    try:
        return [finding.message for finding in applying.what_overrides(settings, Target())]
    except (NostallError, OSError) as error:
        return [f"Whether it holds after a reboot is not known, since {error}."]


def more_tcp_memory(memory: Memory, machine: Machine) -> Advice:
    return more_memory("TCP", memory.used, memory.limits or (0, 0, 0), machine)


def more_memory(protocol: str, used: int, limits: Sequence[int], machine: Machine) -> Advice:
    """Twice what is in use or the kernel's default, in its proportions, within half the RAM."""
    name = protocol.lower()
    wanted = max(2 * used, machine.ram // DEFAULT_PRESSURE_SHARE)
    pressure = min(wanted, machine.ram // 3)
    if pressure <= used * 4 // 3:
        return Advice(
            f"A larger {name}_mem would not be safe with {show_bytes(machine.ram)} of RAM. "
            "Find the sockets that hold the memory.",
            f"ss --{name} --all --memory --numeric --processes",
        )
    raised = list(map(max, limits, (pressure * 3 // 4, pressure, pressure * 3 // 2)))
    text = f"Let {protocol} hold {show_bytes(raised[0])} before it is held back."
    pages = [limit // machine.page_size for limit in raised]
    return machine.setting_on_host(text, {f"net.ipv4.{name}_mem": pages})

# SPDX-License-Identifier: GPL-2.0-only
"""The checks. Each is a module with what it reads, its rule and its remedy."""

from nostall.doctor.checks import patched_kernel, sysctl_files
from nostall.doctor.checks.disk import crypt, crypt_module, dirty_pages, discards, saturation
from nostall.doctor.checks.host import (
    backlog,
    cgroup_cpu,
    cgroup_memory,
    conntrack,
    neighbours,
    pressure,
    qdiscs,
    rings,
    udp_buffers,
    udp_memory,
)
from nostall.doctor.checks.tcp import collapse, connections, listeners, memory, patch, ports, syns

# The worst first: what refuses connections, what slows all of them, what slows some, then settings.
CHECKS = (
    conntrack.CHECK,
    neighbours.CHECK,
    ports.CHECK,
    listeners.CHECK,
    memory.CHECK,
    udp_memory.CHECK,
    backlog.CHECK,
    rings.CHECK,
    qdiscs.CHECK,
    udp_buffers.CHECK,
    collapse.CHECK,
    cgroup_cpu.CHECK,
    cgroup_memory.CHECK,
    connections.CHECK,
    syns.CHECK,
    dirty_pages.CHECK,
    saturation.CHECK,
    crypt.CHECK,
    discards.CHECK,
    pressure.CHECK,
    sysctl_files.ERRORS,
    patched_kernel.CHECK,
    crypt_module.CHECK,
    sysctl_files.WARNINGS,
    patch.CHECK,
)

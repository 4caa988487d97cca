# SPDX-License-Identifier: GPL-2.0-only
"""The next step for a connection, by what holds it down."""

from __future__ import annotations

import math
import shlex

from nostall.advice import Advice
from nostall.flows import remedies
from nostall.flows.limits import Cause
from nostall.flows.records import Connection
from nostall.flows.remedies import Machine
from nostall.flows.verdict import Assessment
from nostall.proc import cgroups, namespaces
from nostall.sysctl import sizing
from nostall.sysctl.files import profiles
from nostall.units import show_bytes

# What the path could carry cannot be seen from a flow that does not fill it.
GROWTH = 4
_LEAST_CAP = 4 << 20
_LARGEST_DEFAULT_BUFFER = 6 << 20
_LARGEST_WINDOW = 256 << 20
_NO_SYSCTL = "No sysctl on this host will help."
_NEW_CONNECTIONS = "It holds for new connections."

_WORDS_ONLY = {
    Cause.READER: f"{_NO_SYSCTL} Find what the program waits for: a CPU, a disk or its own output.",
    Cause.WRITER: f"{_NO_SYSCTL} The program has no more to send, or waits for a CPU or its input.",
    Cause.SOCKET_PACING: f"{_NO_SYSCTL} Raise the rate limit in the program's own settings.",
    Cause.PATH: f"{_NO_SYSCTL} The path carries no more, and larger buffers would only add delay.",
}


def advise(connection: Connection, found: Assessment, machine: Machine) -> list[Advice]:
    cause, seen, namespace = found.verdict.cause, connection.observation, connection.namespace
    if cause in _WORDS_ONLY:
        return [Advice(_WORDS_ONLY[cause])]
    if cause in (Cause.TCP_RMEM, Cause.TCP_WMEM):
        return [_larger_buffers(connection, found, machine)]
    if cause in (Cause.NO_AUTOTUNING, Cause.SCALING_OFF_HERE):
        text = f"Turn it back on. {_NEW_CONNECTIONS}"
        return [Advice(text, machine.setting(cause.culprit, 1, namespace))]
    if cause in (Cause.RMEM_MAX, Cause.WMEM_MAX):
        return _higher_cap(connection, cause, machine)
    if cause in (Cause.SO_RCVBUF, Cause.SO_SNDBUF):
        text = (
            f"{_NO_SYSCTL} Have the program leave {cause.culprit} alone, or ask for more. If the "
            "buffers' sysctls were changed after this connection opened, try a new one first."
        )
        if seen.settings.rmem_max is None:
            return [Advice(text), Advice("Its cap is hidden here: run this on the host as well.")]
        return [Advice(text)]
    if cause is Cause.TCP_MEM:
        return [remedies.more_tcp_memory(seen.memory, machine)]
    if cause is Cause.CGROUP and seen.full_cgroup:
        files = [f"{cgroups.MOUNT}{seen.full_cgroup.path}/memory.{end}" for end in ("max", "high")]
        text = f"{_NO_SYSCTL} Socket buffers count against the cgroup's limit: raise that."
        return [Advice(text, shlex.join(["grep", "", *files]))]
    if cause is Cause.QDISC_PACING:
        text = f"{_NO_SYSCTL} Raise the qdisc's maxrate, unless it is meant."
        return [Advice(text, machine.inside("tc qdisc show", namespace))]
    if cause is Cause.LOSS:
        return _against_loss(connection, machine)
    if cause is Cause.UNKNOWN:
        command = f"{machine.program} flows --duration 15 --port {_service_port(connection)}"
        return [Advice("A longer look may tell.", machine.inside(command, namespace))]
    middlebox = " If scaling is on there too, a box between the two removes it."
    return [
        Advice(
            f"{_NO_SYSCTL} Run this on the other end."
            + middlebox * (cause is Cause.SCALING_OFF_ELSEWHERE),
            f"nostall flows --port {_service_port(connection)}",
        )
    ]


def _service_port(connection: Connection) -> int:
    """The lower of the two is most likely the server's, which NAT leaves alone."""
    return min(int(end.rpartition(":")[2]) for end in (connection.local, connection.remote))


def _larger_buffers(connection: Connection, found: Assessment, machine: Machine) -> Advice:
    settings, last = connection.observation.settings, connection.observation.samples[-1]
    buffer = last.send_buffer if found.direction == "sending" else last.receive_buffer
    # TCP takes at most a sixteenth of the RAM without complaint, and a buffer is two windows.
    largest = min(_LARGEST_WINDOW, 1 << (machine.ram // 64).bit_length() - 1)
    if 2 * buffer > (2 * largest if machine.patched else profiles.HUGE_BYTES):
        reason = "this host's RAM" if machine.patched else "a kernel without the nostall TCP patch"
        return Advice(
            f"A buffer much over {show_bytes(buffer)} is not safe on {reason}. "
            "Split the transfer over several connections."
        )
    milliseconds = math.ceil(min(last.min_rtt_us, found.rtt_us) / 1000)
    window = min(max(GROWTH * found.rate * milliseconds / 1000, 1.5 * buffer), largest)
    # `sysctl size` sets both buffers, and must not lower the other one.
    if (other := max(settings.tcp_rmem[2], settings.tcp_wmem[2])) > _LARGEST_DEFAULT_BUFFER:
        window = max(window, min(other // 2, largest))
    megabits = _two_figures(window * 8 / milliseconds / 1000)
    size = f"{machine.program} sysctl size --rtt {milliseconds}ms --rate {megabits}Mbit"
    namespace = connection.namespace
    command = machine.applying(machine.inside(size, namespace), sizing.FILE_NAME, namespace)
    return Advice(f"Allow larger buffers. {_NEW_CONNECTIONS}", command)


def _two_figures(number: float) -> int:
    """Rounded down, since `sysctl size` rounds the window up to a power of two."""
    step = int(10 ** max(len(str(int(number))) - 2, 0))
    return max(int(number) // step * step, 1)


def _higher_cap(connection: Connection, cause: Cause, machine: Machine) -> list[Advice]:
    last = connection.observation.samples[-1]
    receiving = cause is Cause.RMEM_MAX
    cap = (last.receive_buffer if receiving else last.send_buffer) // 2
    option = "SO_RCVBUF" if receiving else "SO_SNDBUF"
    leave_alone = Advice(f"Or have the program leave {option} alone, so that autotuning works.")
    # The kernel doubles it, and past this size a receive buffer needs the patch.
    raised = min(max(GROWTH * cap, _LEAST_CAP), profiles.HUGE_BYTES // 2)
    if raised < 2 * cap:
        return [Advice("The cap is high already. Split the transfer over several connections.")]
    text = f"Raise the cap, and restart the program. That helps if its {option} asks for more."
    return [machine.setting_on_host(text, cause.culprit, raised), leave_alone]


def _against_loss(connection: Connection, machine: Machine) -> list[Advice]:
    repair = Advice(
        "Larger buffers will not help. Look for a faulty link or a policer on the path."
    )
    if connection.observation.samples[-1].bbr_estimate:
        return [repair]
    text = (
        "BBR yields less to loss, at some cost to other flows on the path. It does nothing for a "
        f"path that is merely full. {_NEW_CONNECTIONS}"
    )
    if connection.namespace not in (namespaces.OWN, machine.host_namespace):
        # Only the host's namespace may choose an algorithm that is not on its allowed list.
        return [repair]
    key = "net.ipv4.tcp_congestion_control"
    return [repair, Advice(text, machine.setting(key, "bbr", connection.namespace))]

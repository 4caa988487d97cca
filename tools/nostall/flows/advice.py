# SPDX-License-Identifier: GPL-2.0-only
"""The next step for a connection, by what holds it down."""

from __future__ import annotations

import shlex

from nostall.advice import Advice
from nostall.flows import remedies
from nostall.flows.records import Connection, Service, Shaper
from nostall.flows.remedies import NEW_CONNECTIONS, Machine
from nostall.flows.rules.limits import Cause
from nostall.proc import cgroups
from nostall.proc.records import Namespace
from nostall.sysctl.audit.rules.memory import DEFAULT_PRESSURE_SHARE
from nostall.sysctl.files import profiles
from nostall.units import show_bytes

# What the path could carry cannot be seen from a flow that does not fill it.
GROWTH = 4
_LEAST_CAP = 4 << 20
_LEAST_BUFFER = 8 << 20  # above the kernel's own, before 6.16
_LARGEST_BUFFER = 512 << 20
_NO_SYSCTL = "No sysctl on this host will help."
_REPAIR = "Larger buffers will not help. Look for a faulty link or a policer on the path."

_WORDS_ONLY = {
    Cause.READER: f"{_NO_SYSCTL} Find what the program waits for: a CPU, a disk or its own output.",
    Cause.WRITER: f"{_NO_SYSCTL} The program has no more to send, or waits for its input.",
    Cause.SOCKET_PACING: f"{_NO_SYSCTL} Raise the rate limit in the program's own settings.",
    Cause.PATH: f"{_NO_SYSCTL} The path carries no more, and larger buffers would only add delay.",
    Cause.CPU: f"{_NO_SYSCTL} Give the program more CPU, or less work for each byte, such as "
    "compression, or split the transfer over several processes.",
    Cause.PROGRAM_WINDOW: f"{_NO_SYSCTL} Raise the receiving program's own window, such as "
    "HTTP/2's initial window size. OpenSSH's is fixed at 2 MiB: use several connections.",
    Cause.NAGLE: f"{_NO_SYSCTL} Have the program set TCP_NODELAY, or write each message at once.",
    Cause.ROUND_TRIPS: f"{_NO_SYSCTL} Reusing connections would save a handshake and a slow start.",
}
_SWITCHES = {
    Cause.NO_AUTOTUNING: (1, f"Turn it back on. {NEW_CONNECTIONS}"),
    Cause.SCALING_OFF_HERE: (1, f"Turn it back on. {NEW_CONNECTIONS}"),
    Cause.BLACK_HOLE: (
        1,
        "Let TCP try smaller segments when full ones vanish. A connection still stalls for some "
        "seconds first, so look for the tunnel with a low MTU, or the firewall that drops ICMP.",
    ),
    Cause.IDLE_RESTART: (0, "Keep the congestion window through idle times."),
}


def advise(connection: Connection, cause: Cause, machine: Machine) -> list[Advice]:
    seen, namespace = connection.observation, connection.namespace
    if cause in _SWITCHES:
        value, text = _SWITCHES[cause]
        try_it = cause is Cause.IDLE_RESTART
        return [machine.setting(text, {cause.culprit: value}, namespace, try_it=try_it)]
    if cause in (Cause.TCP_RMEM, Cause.TCP_WMEM):
        return [_larger_buffer(connection, cause, machine)]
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
        limits = [str(cgroups.file(seen.full_cgroup.path, f"memory.{e}")) for e in ("max", "high")]
        text = f"{_NO_SYSCTL} Socket buffers count against the cgroup's limit: raise that."
        return [Advice(text, shlex.join(["grep", "", *limits]))]
    if cause is Cause.QDISC_PACING:
        text = f"{_NO_SYSCTL} Raise the qdisc's maxrate, unless it is meant."
        return [Advice(text, machine.inside("tc qdisc show", namespace))]
    if cause is Cause.SHAPER and seen.shaper:
        return [_without_shaper(seen.shaper, namespace, machine)]
    if cause is Cause.HOST_DROPS:
        text = "The network is not at fault. This has the remedy for that queue."
        return [Advice(text, machine.as_root(f"{machine.program} doctor"))]
    if cause is Cause.LOSS:
        return _against_loss(connection, machine)
    # The lower of the two is most likely the server's, which NAT leaves alone.
    port = min(_port(connection.local), _port(connection.remote))
    return [_where_to_look(cause, port, namespace, machine)]


def advise_service(service: Service, cause: Cause, machine: Machine) -> list[Advice]:
    if cause is Cause.LOSS:
        # Short connections end before a congestion control matters.
        return [Advice(_REPAIR)]
    return [_where_to_look(cause, _port(service.endpoint), service.namespace, machine)]


def _port(endpoint: str) -> int:
    return int(endpoint.rpartition(":")[2])


def _where_to_look(cause: Cause, port: int, namespace: Namespace, machine: Machine) -> Advice:
    if cause in _WORDS_ONLY:
        return Advice(_WORDS_ONLY[cause])
    if cause is Cause.UNKNOWN:
        command = f"{machine.program} flows --duration 15 --port {port}"
        return Advice("A longer look may tell.", machine.inside(command, namespace))
    middlebox = " If scaling is on there too, a box between the two removes it."
    return Advice(
        f"{_NO_SYSCTL} Run this on the other end."
        + middlebox * (cause is Cause.SCALING_OFF_ELSEWHERE),
        f"nostall flows --port {port}",
    )


def _larger_buffer(connection: Connection, cause: Cause, machine: Machine) -> Advice:
    seen, receiving = connection.observation, cause is Cause.TCP_RMEM
    least, initial, most = seen.settings.tcp_rmem if receiving else seen.settings.tcp_wmem
    # One socket must not put all of TCP under pressure.
    pressure = (
        seen.memory.limits[1] if seen.memory.limits else machine.ram // DEFAULT_PRESSURE_SHARE
    )
    by_memory = 1 << (pressure // 2).bit_length() - 1
    by_kernel = _LARGEST_BUFFER if machine.patched else profiles.HUGE_BYTES
    raised = min(max(GROWTH * most, _LEAST_BUFFER), by_memory, by_kernel)
    if raised < 1.5 * most:
        reason = "this host's tcp_mem" if by_memory < by_kernel else "this kernel"
        patch = "" if machine.patched or by_memory < by_kernel else " without the nostall TCP patch"
        return Advice(
            f"A buffer much over {show_bytes(most)} is not safe with {reason}{patch}. "
            "Split the transfer over several connections."
        )
    values: dict[str, object] = {cause.culprit: (least, initial, raised)}
    if receiving and raised > profiles.HUGE_BYTES and not seen.settings.collapse_limit:
        values[profiles.COLLAPSE_LIMIT_KEY] = profiles.COLLAPSE_LIMIT_BYTES
    text = f"Allow buffers of {show_bytes(raised)}. {NEW_CONNECTIONS}"
    return machine.setting(text, values, connection.namespace)


def _higher_cap(connection: Connection, cause: Cause, machine: Machine) -> list[Advice]:
    last = connection.observation.samples[-1]
    receiving = cause is Cause.RMEM_MAX
    cap = (last.receive_buffer if receiving else last.send_buffer) // 2
    option = "SO_RCVBUF" if receiving else "SO_SNDBUF"
    leave_alone = Advice(f"Or have the program leave {option} alone, so that autotuning works.")
    if not (raised := higher_cap(cap)):
        return [Advice("The cap is high already. Split the transfer over several connections.")]
    text = f"Raise the cap, and restart the program. That helps if its {option} asks for more."
    return [machine.setting_on_host(text, {cause.culprit: raised}), leave_alone]


def higher_cap(cap: int) -> int | None:
    """For one of net.core's sizes. None if it cannot safely be doubled."""
    # The kernel doubles it, and past this size a receive buffer needs the patch.
    raised = min(max(GROWTH * cap, _LEAST_CAP), profiles.HUGE_BYTES // 2)
    return raised if raised >= 2 * cap else None


def _without_shaper(shaper: Shaper, namespace: Namespace, machine: Machine) -> Advice:
    device = shlex.quote(shaper.device)
    if not shaper.is_root or shaper.kind not in ("tbf", "netem"):
        text = f"{_NO_SYSCTL} Raise the rate of the qdisc or its class, unless it is meant."
        listing = "class" if shaper.kind in ("htb", "hfsc") else "qdisc"
        return Advice(text, machine.inside(f"tc -s {listing} show dev {device}", namespace))
    text = (
        f"{_NO_SYSCTL} Unless the qdisc is meant, remove it, here and from whatever sets it up. "
        "This prints it first, since `sysctl undo` cannot bring it back."
    )
    show = machine.inside(f"tc qdisc show dev {device}", namespace)
    return Advice(
        text, f"{show} && {machine.as_root(f'tc qdisc del dev {device} root', namespace)}"
    )


def _against_loss(connection: Connection, machine: Machine) -> list[Advice]:
    namespace = connection.namespace
    # Only the host's namespace may choose an algorithm that is not on its allowed list.
    may_choose = namespace == machine.host_namespace or "bbr" in machine.allowed_congestion
    if connection.observation.samples[-1].bbr_estimate or not may_choose:
        return [Advice(_REPAIR)]
    text = (
        "BBR yields less to loss, at some cost to other flows on the path. It does nothing for a "
        f"path that is merely full. {NEW_CONNECTIONS}"
    )
    values = {"net.ipv4.tcp_congestion_control": "bbr"}
    return [Advice(_REPAIR), machine.setting(text, values, namespace, try_it=True)]

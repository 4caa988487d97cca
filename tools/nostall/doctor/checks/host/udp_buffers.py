# SPDX-License-Identifier: GPL-2.0-only
"""A UDP socket whose receive buffer overflows. QUIC and DNS use these."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from nostall.advice import Advice
from nostall.doctor.check import Answer, Check, Finding, Seen
from nostall.errors import NostallError
from nostall.flows.advice import higher_cap
from nostall.flows.diag import Diag, Queue, Socket
from nostall.proc import counters, files, owners
from nostall.units import show_bytes

OVERFLOWS = "UdpRcvbufErrors"
DEFAULT, CAP = "net.core.rmem_default", "net.core.rmem_max"


def dropping() -> dict[Socket, Queue]:
    """Those that have ever dropped a datagram."""
    if not counters.with_ipv6()[OVERFLOWS]:
        return {}
    # Without udp_diag the counter still tells, though not of whom.
    with contextlib.suppress(NostallError), contextlib.closing(Diag()) as sockets:
        return {each.socket: each for each in sockets.udp_sockets() if each.dropped}
    return {}


def judge(seen: Seen) -> Iterator[Answer]:
    yield from seen.history(OVERFLOWS, "UDP overflows")
    if not (lost := seen.rise(OVERFLOWS)):
        return
    before = seen.before(dropping)
    pairs = [
        (now, before.get(socket, now._replace(waiting=0, dropped=0)))
        for socket, now in seen.after(dropping).items()
    ]
    risen = [(now.dropped - then.dropped, now, then) for now, then in pairs]
    if risen and (worst := max(risen))[0] > 0:
        dropped, now, then = worst
        owner = seen.after(owners.of_socket, now.inode)
        evidence = (
            f"The UDP socket {now.socket.local}{f' of {owner}' * bool(owner)} dropped {dropped} "
            f"datagrams, for which its buffer of {show_bytes(now.room)} had no room."
        )
        advice = _remedy(now, then, seen)
    else:
        evidence = f"UDP sockets dropped {lost} datagrams, for which their buffers had no room."
        advice = _listing("They have closed since, or are not listed.", seen)
    yield Finding("udp-overflow", evidence, advice, explains=["UdpInErrors"])


def _listing(text: str, seen: Seen) -> Advice:
    return Advice(text, seen.machine.inside("ss -uanmp", seen.namespace))


def _remedy(now: Queue, then: Queue, seen: Seen) -> Advice:
    if min(now.waiting, then.waiting) > 0.9 * now.room:
        return _listing("The buffer stays full, so no size will do: read faster.", seen)
    default, cap = (seen.on_host(files.number, key) for key in (DEFAULT, CAP))
    if default is None or cap is None:
        return _listing(f"Raise {DEFAULT} on the host, or the program's SO_RCVBUF.", seen)
    if now.room == default and (raised := higher_cap(default)):
        text = "Raise the default for all sockets but TCP's, and restart the program."
        return seen.machine.setting_on_host(text, {DEFAULT: raised})
    if now.room == 2 * cap and (raised := higher_cap(cap)):
        text = "Raise the cap, and restart the program. That helps if its SO_RCVBUF asks for more."
        return seen.machine.setting_on_host(text, {CAP: raised})
    return _listing("The program must ask for more with SO_RCVBUF, or read faster.", seen)


CHECK = Check("UDP sockets", judge, counts=[dropping], in_each_namespace=True)

# SPDX-License-Identifier: GPL-2.0-only
"""The stalls other than an overflow that grow with a TCP window."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from nostall.trace import bpftrace, common
from nostall.trace.bpftrace import TracerError
from nostall.trace.common import Trace

FUNCTIONS = ("tcp_rcv_established", "tcp_write_queue_purge", "__tcp_close")
# In the order of their numbers in window.bt: the name in JSON, and the words for it.
EVENTS = {
    "overflow": "an overflow",
    "hole": "the filling of a hole",
    "ack": "a large ACK",
    "reset": "a reset or an abort",
    "close": "a close() with data unread",
    "fin": "a FIN under out-of-order data",
    "cover": "a packet that covered queued ones",
}
# bpftrace 0.17 has no functions. A closed socket has lost skc_num, but not inet_sport.
_LINE = """printf("%lu %lu %d %u %lu %s %u %s %u %d\\n", $took, $queued, $sk->sk_rcvbuf,
    $sk->sk_uid.val, ((struct inode *)$sk->sk_socket->file->f_inode)->i_ino,
    ntop($sk->__sk_common.{local}), bswap(((struct inet_sock *)$sk)->inet_sport),
    ntop($sk->__sk_common.{remote}), bswap($sk->__sk_common.skc_dport), $event);"""
_REPORT = "if ($sk->__sk_common.skc_family == 2) {{ {} }} else {{ {} }}".format(
    _LINE.format(local="skc_rcv_saddr", remote="skc_daddr"),
    _LINE.format(local="skc_v6_rcv_saddr.in6_u.u6_addr8", remote="skc_v6_daddr.in6_u.u6_addr8"),
)


def attach(
    probes: contextlib.ExitStack, trace: Trace, on_event: Callable[[str, str], None]
) -> None:
    """`on_event` gets a line as collapse.bt prints it, and the event's name."""

    def on_line(line: str) -> None:
        rest, number = line.rsplit(maxsplit=1)
        on_event(rest, list(EVENTS)[int(number)])

    script = common.script("window.bt").replace("REPORT", _REPORT)
    try:
        common.require_functions(*FUNCTIONS)
        probes.enter_context(bpftrace.running(script, on_line=on_line))
    except TracerError as error:
        trace.notes.append(f"only overflows were watched: {error}")

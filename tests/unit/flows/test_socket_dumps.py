# SPDX-License-Identifier: GPL-2.0-only
"""A walk over this machine's own sockets, which takes many messages apart at once."""

import contextlib
import socket

from nostall.flows.diag import Diag, Socket


def test_each_socket_has_its_own_totals_among_others_of_another_form():
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        sent = {}
        for size in range(1, 301):
            client = stack.enter_context(socket.create_connection(server.getsockname()))
            served = stack.enter_context(server.accept()[0])
            if size % 150 == 0:
                client.close()  # it lingers, with no tcp_info
                continue
            client.sendall(bytes(size))
            served.recv(size, socket.MSG_PEEK | socket.MSG_WAITALL)
            sent[client.getsockname()[1]] = size
        rows = stack.enter_context(contextlib.closing(Diag())).traffic()
        found = {
            ends.remote_port: (unread, received)
            for family, _, identity, unread, _, _, _, received, _ in rows
            if (ends := Socket(family, identity)).local_port == server.getsockname()[1]
        }
    assert {port: found[port] for port in sent} == {port: (n, n) for port, n in sent.items()}

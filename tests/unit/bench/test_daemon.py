# SPDX-License-Identifier: GPL-2.0-only
"""The daemon's limits, on loopback. Nobody reads, so next to nothing is sent."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from nostall.cli.bench.daemon import daemon as command
from nostall_bench.net import daemon


def test_it_listens_on_loopback_unless_told_otherwise():
    assert {option.name: option.default for option in command.params}["address"] == "127.0.0.1"


def test_it_takes_no_more_clients_than_its_flows_and_ends_with_them():
    listener = daemon.listen("127.0.0.1", 0)
    address = listener.getsockname()
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(daemon.serve, listener, 1, 600)
        with socket.create_connection(address) as first:
            assert first.recv(1) == b"\0"
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(address)
        serving.result(60)


def test_it_leaves_no_unsent_data_behind():
    listener = daemon.listen("127.0.0.1", 0)
    with socket.create_connection(listener.getsockname()) as client:
        daemon.serve(listener, 1, 0.01)
        with pytest.raises(ConnectionResetError):
            client.makefile("rb").read()


def test_it_stops_when_its_time_is_up():
    listener = daemon.listen("127.0.0.1", 0)
    daemon.serve(listener, 1, 0.01)
    assert listener.fileno() == -1

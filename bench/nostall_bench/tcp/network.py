# SPDX-License-Identifier: GPL-2.0-only
"""Moved to nostall_bench.net.network."""

from nostall_bench.net.network import (
    JUMBO_MTU,
    NETEM_PACKETS,
    RECEIVER_ADDRESS,
    RECEIVER_ADDRESS_V6,
    SENDER_ADDRESS,
    SENDER_ADDRESS_V6,
    SLOTS_PER_RTT,
    Namespace,
    Network,
    long_path,
    namespace,
)

__all__ = [
    "JUMBO_MTU",
    "NETEM_PACKETS",
    "RECEIVER_ADDRESS",
    "RECEIVER_ADDRESS_V6",
    "SENDER_ADDRESS",
    "SENDER_ADDRESS_V6",
    "SLOTS_PER_RTT",
    "Namespace",
    "Network",
    "long_path",
    "namespace",
]

# SPDX-License-Identifier: GPL-2.0-only
"""A scripted peer whose packets reach TCP as a network card's do: one page fragment for each."""

import os

from nostall_bench.tcp.peer import IFF_NO_PI, IFF_VNET_HDR, WIRE_MSS, Peer, vnet_header

IFF_TAP, IFF_NAPI, IFF_NAPI_FRAGS = 0x2, 0x10, 0x20
ADDRESS = "02:00:00:00:00:01"
ETHERNET = bytes.fromhex(ADDRESS.replace(":", "") + "020000000002" + "0800")


class CardPeer(Peer):
    # What GRO makes of back-to-back frames: an skb has 17 fragments.
    LONGEST = 17 * WIRE_MSS

    device_flags = IFF_TAP | IFF_NAPI | IFF_NAPI_FRAGS | IFF_NO_PI | IFF_VNET_HDR
    link_options = f"address {ADDRESS} arp off"
    framing = vnet_header(len(ETHERNET)) + ETHERNET

    def send(self, offset: int, length: int, flags: int = 0) -> None:
        packet = memoryview(self.packet(offset, length, flags))
        headers = len(packet) - length
        frames = (packet[at : at + WIRE_MSS] for at in range(headers, len(packet), WIRE_MSS))
        os.writev(self.tun, [packet[:headers], *frames])

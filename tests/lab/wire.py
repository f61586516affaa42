"""Sees every IP packet that reaches the world, whether or not anything is listening for it."""

import collections
import contextlib
import socket

Packet = collections.namedtuple("Packet", "addr proto port")

_ETH_P_ALL, _ETH_P_IP, _ETH_P_IPV6 = 0x0003, 0x0800, 0x86DD
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}


class Wire:
    """Make it inside the world. It keeps as many packets as a socket's buffer holds."""

    def __init__(self):
        self._packets = []
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._socket.bind(("downlink", _ETH_P_ALL))

    def to(self, address):
        """The packets so far that were addressed there."""
        with contextlib.suppress(BlockingIOError):
            while True:
                data, (_, ethertype, direction, *_) = self._socket.recvfrom(64)
                if direction == socket.PACKET_HOST and ethertype in (_ETH_P_IP, _ETH_P_IPV6):
                    self._packets.append(_parse(data))
        return [packet for packet in self._packets if packet.addr == address]

    def close(self):
        self._socket.close()


def _parse(data):
    if data[0] >> 4 == 4:
        address, number = socket.inet_ntop(socket.AF_INET, data[16:20]), data[9]
        payload = data[(data[0] & 15) * 4:]
    else:
        address, number = socket.inet_ntop(socket.AF_INET6, data[24:40]), data[6]
        payload = data[40:]
    proto = _PROTOCOLS.get(number, str(number))
    port = int.from_bytes(payload[2:4], "big") if proto in ("tcp", "udp") else None
    return Packet(address, proto, port)

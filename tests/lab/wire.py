"""Sees every IP packet that reaches the world, whether or not anything is listening for it."""

import collections
import contextlib
import socket
from pathlib import Path

from .waiting import wait_until

Packet = collections.namedtuple("Packet", "addr proto port")

_ETH_P_ALL, _ETH_P_IP, _ETH_P_IPV6 = 0x0003, 0x0800, 0x86DD
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}
_CLOSING = {"04", "05", "08", "09", "0B"}  # FIN-WAIT-1 and -2, CLOSE-WAIT, LAST-ACK, CLOSING


class Wire:
    """Make it inside the world. It keeps as many packets as a socket's buffer holds."""

    def __init__(self):
        # Or the last ACK of an earlier fetch would count. A test may keep one half-closed.
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not _tcp_states() & _CLOSING, timeout=2)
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


def _tcp_states():
    return {line.split()[3] for table in ("tcp", "tcp6")
            for line in Path("/proc/thread-self/net", table).read_text().splitlines()[1:]}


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

"""The lab's two network namespaces, the link between them, and its addresses."""

import contextlib
import ipaddress
import json
import os
import socket
import subprocess
from pathlib import Path

from . import seal
from .waiting import wait_until

# Kinds of address: ask the world for one of these, and it picks one that is free.
PUBLIC, PUBLIC6, INTERNAL, INTERNAL6 = "public", "public6", "internal", "internal6"
RANGES = {
    PUBLIC: "192.175.48.128/25",
    PUBLIC6: "2620:4f:8000:1::/120",
    INTERNAL: "10.77.0.128/25",
    INTERNAL6: "fd77::/120",
}

METADATA = "169.254.77.7"  # stands in for the real ones, which are never sent a packet
RESOLVER = "10.77.0.53"
HOST, HOST6 = "192.175.48.2", "2620:4f:8000::2"  # the host's own end of the link
DEAD, DEAD6 = "192.175.48.9", "2620:4f:8000:dead::9"  # public, and silent

_HOST_SETUP = f"""
link set lo up
address add {HOST}/30 dev uplink
address add {HOST6}/64 dev uplink nodad
link set uplink up
route add default via 192.175.48.1
route add default via 2620:4f:8000::1
"""

_WORLD_SETUP = f"""
link set lo up
address add 192.175.48.1/30 dev downlink
address add 2620:4f:8000::1/64 dev downlink nodad
link set downlink up
route add blackhole {DEAD}
route add blackhole {DEAD6}
route add local {METADATA} dev lo
route add local 10.77.0.0/24 dev lo
""" + "".join(f"route add local {block} dev lo\n" for block in RANGES.values())

_COMMON_SETTINGS = {"ipv6/conf/default/accept_dad": 0}
_WORLD_SETTINGS = {"ipv6/ip_nonlocal_bind": 1, "ipv4/ip_unprivileged_port_start": 0}


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def bracketed(address):
    """An address as URLs and rules spell it."""
    return f"[{address}]" if ":" in address else address


def _ip(commands):
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


def _links(*name):
    return json.loads(subprocess.check_output(["ip", "-json", "link", "show", *name]))


def _configure(settings):
    for name, value in settings.items():
        Path("/proc/sys/net", name).write_text(str(value))


def _current_namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


class Network:
    def __init__(self):
        others = [link["ifname"] for link in _links()
                  if "UP" in link["flags"] and link["ifname"] != "lo"]
        if others or not seal.is_sealed():
            raise RuntimeError(f"the lab will not start unsealed, or beside other links: {others}")
        self._free = {kind: [str(address) for address in ipaddress.ip_network(block).hosts()]
                      for kind, block in RANGES.items()}
        host = _current_namespace()
        seal.libc("unshare", seal.CLONE_NEWNET)
        self._world = _current_namespace()
        _configure(_COMMON_SETTINGS | _WORLD_SETTINGS)
        seal.libc("setns", host, seal.CLONE_NEWNET)
        os.close(host)
        _configure(_COMMON_SETTINGS)
        _ip(f"link add uplink type veth peer downlink netns /proc/{os.getpid()}/fd/{self._world}")
        with self.inside():
            _ip(_WORLD_SETUP)
        _ip(_HOST_SETUP)
        wait_until(self._is_running, "the lab's link to come up")

    def _is_running(self):
        # Asking about one link by name makes the kernel settle its state now, not in a second.
        with self.inside():
            links = _links("downlink")
        return all(link["operstate"] == "UP" for link in links + _links("uplink"))

    @contextlib.contextmanager
    def inside(self):
        """Sockets, threads and processes that this thread makes meanwhile are in the world."""
        previous = _current_namespace()
        seal.libc("setns", self._world, seal.CLONE_NEWNET)
        try:
            yield
        finally:
            seal.libc("setns", previous, seal.CLONE_NEWNET)
            os.close(previous)

    def take_address(self, kind):
        return self._free[kind].pop(0)

    def return_address(self, kind, address):
        self._free[kind].append(address)

"""Parent proxies for the lab: real Squid, and one whose answers a test scripts."""

import os
import subprocess
from types import SimpleNamespace

import lab
from lab.server import echo

PORT = 3128
PASSWORD = "p@ss:w0rd"
CREDENTIALS = f"alice:{PASSWORD}"

_SQUID_CONFIG = """
http_port {address}:{port}
auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/passwords
acl known proxy_auth REQUIRED
acl banned urlpath_regex ^/banned
acl banned_port port 7001
http_access deny !known
http_access deny banned
http_access deny banned_port
http_access allow known
logformat lab %un %rm %ru
access_log stdio:{folder}/access.log lab
cache_log {folder}/cache.log
hosts_file {folder}/hosts
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname squid.test
cache deny all
cache_mem 0
max_filedescriptors 1024
shutdown_lifetime 0 seconds
"""


def squid(world, name, hosts=""):
    """Wants CREDENTIALS, and refuses /banned and port 7001. Only it knows the names in `hosts`.

    `asked()` gives the user, method and target of each request that has ended.
    """
    [address], folder = world.host(name, lab.INTERNAL), lab.directory("squid")
    digest = subprocess.check_output(["openssl", "passwd", "-apr1", PASSWORD], text=True)
    (folder / "passwords").write_text(f"alice:{digest}")
    (folder / "hosts").write_text(hosts)
    (folder / "squid.conf").write_text(
        _SQUID_CONFIG.format(address=address, port=PORT, folder=folder))
    lab.give_to_user(folder)
    # The service name keeps its shared memory apart from that of other labs.
    world.spawn(["/usr/sbin/squid", "-N", "-n", f"lab{os.urandom(4).hex()}", "-f",
                 folder / "squid.conf"], (address, PORT), unprivileged=True, cwd=folder)
    log = folder / "access.log"
    return SimpleNamespace(
        flag=f"--parent-proxy http://{name}:{PORT}",
        asked=lambda: [tuple(line.split()) for line in log.read_text().splitlines()])


def scripted(world, answer):
    """Sends `answer(target)`, or nothing for None, and then echoes. `targets` lists the asked."""
    targets = []

    def converse(peer):
        while b"\r\n\r\n" not in peer.received and peer.recv():
            pass
        targets.append(peer.received.split()[1].decode())
        peer.sendall(answer(targets[-1]) or b"")
        echo(peer)

    server = world.serve("", PORT, converse, at=lab.INTERNAL)
    return SimpleNamespace(flag=f"--parent-proxy {server.address}:{PORT}", targets=targets)

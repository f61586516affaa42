"""The world outside the host: names, addresses and servers, for as long as a test needs them."""

import contextlib
import functools
import socket
import subprocess
from pathlib import Path

from . import seal
from .authority import Authority
from .dns import DnsServer, Script
from .network import PUBLIC, RANGES, RESOLVER, Network, family_of
from .origin import Origin
from .process import Process
from .server import Server, echo
from .wire import Wire

SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")


def _listener(address, port):
    return socket.create_server((address, port), family=family_of(address), backlog=4096)


class _Lab:
    """What all the Worlds of one process share."""

    def __init__(self):
        self.network = Network()
        self.ca, self.private_ca = Authority("Lab public CA"), Authority("Lab private CA")
        self.machine_roots = SYSTEM_BUNDLE.read_text()
        self._trust(self.ca.path)
        with self.network.inside():
            datagrams = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            datagrams.bind((RESOLVER, 53))
            self.dns = DnsServer(datagrams, _listener(RESOLVER, 53))
        Path("/etc/resolv.conf").write_text(f"nameserver {RESOLVER}\n")

    @staticmethod
    def _trust(path):
        # The lab's root stands alone, which saves every client from parsing 140 others.
        SYSTEM_BUNDLE.write_text(path.read_text())
        digest = subprocess.check_output(["openssl", "x509", "-noout", "-hash", "-in", path])
        SYSTEM_BUNDLE.with_name(f"{digest.decode().strip()}.0").symlink_to(path)


_lab = functools.cache(_Lab)


class World(contextlib.ExitStack):
    """All that is made through a World ends when it is closed. Several may be open at once.

    Wherever a method takes `at`, that is a kind of address, an address, or a list of those.
    """

    def __init__(self):
        super().__init__()
        lab = _lab()
        self._network = lab.network
        self.inside = lab.network.inside
        self.dns, self.ca, self.private_ca = lab.dns, lab.ca, lab.private_ca
        self.processes = []

    def address(self, kind=PUBLIC):
        """An address that nothing else is using."""
        if kind not in RANGES:
            return kind
        address = self._network.take_address(kind)
        self.callback(self._network.return_address, kind, address)
        return address

    def resolve(self, name, *answers, **options):
        """Scripts the DNS for `name` or `*.name`. See dns.Script."""
        previous = self.dns.scripts.get(name)
        self.dns.scripts[name] = Script(answers, **options)
        if previous:
            self.callback(self.dns.scripts.__setitem__, name, previous)
        else:
            self.callback(self.dns.scripts.pop, name)

    def host(self, names, at=PUBLIC):
        """Points space-separated names, if any, at addresses, and returns those."""
        addresses = [self.address(kind) for kind in ([at] if isinstance(at, str) else at)]
        for name in names.split():
            self.resolve(name, addresses)
        return addresses

    def _listeners(self, addresses, contexts):
        with self.inside():
            return {_listener(address, port): context
                    for address in addresses for port, context in contexts.items()}

    def serve(self, names, port, handler=echo, at=PUBLIC, tls=None):
        """A TCP server that calls `handler(peer)`. `tls` is True or a context."""
        addresses = self.host(names, at)
        context = self.ca.context(*names.split(), *addresses) if tls is True else tls
        server = Server(self._listeners(addresses, {port: context}), handler)
        return self.enter_context(contextlib.closing(server))

    def serve_on_host(self, address, port, handler=echo):
        """Like `serve`, but beside Postern, as a developer's local server would be."""
        server = Server({_listener(address, port): None}, handler)
        return self.enter_context(contextlib.closing(server))

    def origin(self, names, routes=(), at=PUBLIC, http=80, https=443, tls=None, http2=False):
        """An HTTP and HTTPS server, which says "hello from" its first name.

        With `http2`, its HTTPS port speaks that and nothing else.
        """
        addresses = self.host(names, at)
        subjects = names.split() + addresses
        context = tls or self.ca.context(*subjects)
        context.set_alpn_protocols(["h2" if http2 else "http/1.1"])
        listeners = self._listeners(addresses, {http: None, https: context})
        origin = Origin(listeners, f"hello from {subjects[0]}\n", routes, https if http2 else None)
        return self.enter_context(contextlib.closing(origin))

    def spawn(self, command, listens=None, **options):
        """Starts a program in the world, and waits until it `listens` on (address, port)."""
        with self.inside():
            process = Process(command, **{"cwd": seal.scratch()} | options)
        self.processes.append(process)
        self.callback(process.stop)
        if listens:
            process.wait_for(lambda: self._is_listening(*listens), f"a listener on {listens}")
        return process

    def _is_listening(self, address, port):
        with self.inside(), socket.socket(family_of(address)) as probe:
            return probe.connect_ex((address, port)) == 0

    def watch(self):
        """Starts recording the packets that reach the world."""
        with self.inside():
            return self.enter_context(contextlib.closing(Wire()))

    def write_etc(self, name, text):
        """Replaces or adds a file in the host's /etc, by renaming, as system tools do."""
        path = Path("/etc", name)
        if path.exists():
            self.callback(_replace, path, path.read_text())
        else:
            self.callback(path.unlink)
        _replace(path, text)

    def trust_machine_roots(self):
        """Gives the system bundle its usual size, as a fair benchmark needs."""
        self.write_etc(SYSTEM_BUNDLE, _lab().machine_roots + self.ca.path.read_text())


def _replace(path, text):
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.replace(path)

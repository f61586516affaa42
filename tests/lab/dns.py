"""The world's DNS server, on UDP and TCP. It records queries, and a test scripts its answers."""

import collections
import contextlib
import io
import ipaddress
import threading
import time

import dnslib

from .server import Server

# An answer is a list of addresses, one of these, or a function from the query's bytes to a reply's.
NXDOMAIN, SERVFAIL, REFUSED, SILENCE = "NXDOMAIN", "SERVFAIL", "REFUSED", "silence"

Query = collections.namedtuple("Query", "name type transport")


class Script:
    """Gives each answer in turn, counting each record type apart, and then repeats the last."""

    def __init__(self, answers, ttl=60, delay=0, truncate=False, alias=None):
        self._answers, self._asked = answers, collections.Counter()
        self.ttl, self.delay, self.truncate, self.alias = ttl, delay, truncate, alias

    def next_answer(self, kind):
        self._asked[kind] += 1
        return self._answers[min(self._asked[kind], len(self._answers)) - 1]


class DnsServer:
    def __init__(self, datagrams, listener):
        self.scripts = {}
        self.queries = []
        self._datagrams = datagrams
        self._stream_server = Server({listener: None}, self._serve_stream)
        threading.Thread(target=self._serve_datagrams, daemon=True).start()

    @property
    def names(self):
        """Every name that has been asked about."""
        return {query.name for query in self.queries}

    def _serve_datagrams(self):
        while True:
            received = self._datagrams.recvfrom(4096)
            threading.Thread(target=self._serve_datagram, args=received, daemon=True).start()

    def _serve_datagram(self, message, client):
        if reply := self._answer(message, "udp"):
            self._datagrams.sendto(reply, client)

    def _serve_stream(self, peer):
        reader = io.BufferedReader(peer)
        while size := int.from_bytes(reader.read(2), "big"):
            if reply := self._answer(reader.read(size), "tcp"):
                peer.sendall(len(reply).to_bytes(2, "big") + reply)

    def _script_for(self, name):
        labels = name.split(".")
        for key in [name] + [".".join(["*", *labels[n:]]) for n in range(1, len(labels))]:
            with contextlib.suppress(KeyError):
                return self.scripts[key]
        return Script([NXDOMAIN])

    def _answer(self, message, transport):
        request = dnslib.DNSRecord.parse(message)
        name, kind = str(request.q.qname).lower().rstrip("."), dnslib.QTYPE[request.q.qtype]
        self.queries.append(Query(name, kind, transport))
        script, reply = self._script_for(name), request.reply()
        time.sleep(script.delay)
        if script.truncate and transport == "udp":
            reply.header.tc = 1
            return reply.pack()
        answer = script.next_answer(kind)
        if callable(answer):
            return answer(message)
        if answer == SILENCE:
            return None
        if isinstance(answer, str):
            reply.header.rcode = getattr(dnslib.RCODE, answer)
        else:
            _add_addresses(reply, kind, answer, script)
        return reply.pack()


def _add_addresses(reply, kind, addresses, script):
    owner = reply.q.qname
    if script.alias:
        reply.add_answer(dnslib.RR(
            owner, dnslib.QTYPE.CNAME, ttl=script.ttl, rdata=dnslib.CNAME(script.alias)))
        owner = script.alias
    for address in addresses:
        if kind == ("AAAA" if ":" in address else "A"):
            data = getattr(dnslib, kind)(tuple(ipaddress.ip_address(address).packed))
            reply.add_answer(dnslib.RR(owner, reply.q.qtype, ttl=script.ttl, rdata=data))

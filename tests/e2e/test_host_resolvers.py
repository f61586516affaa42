"""The resolvers that ordinary hosts have: slow, link-local, TCP only, or deaf to AAAA."""

import socket
import socketserver
import subprocess
import threading

import dnslib
import pytest

import lab

pytestmark = pytest.mark.only_as("user")

DIG = "dig +tries=1 +time=15"


def reply_to(query, address):
    reply = dnslib.DNSRecord.parse(query).reply()
    kind = "AAAA" if ":" in address else "A"
    if dnslib.QTYPE[reply.q.qtype] == kind:
        reply.add_answer(*dnslib.RR.fromZone(f"{reply.q.qname} 60 IN {kind} {address}"))
    return reply.pack()


def test_a_slow_look_up_after_fast_ones(postern, world):
    """c-ares 1.32 and later shorten their timeout after fast answers."""
    world.host("*.fast.test")
    world.resolve("slow.test", [world.address()], delay=1)
    run = postern.run("--allow *.fast.test --allow slow.test",
                      f"{DIG} +short a.fast.test b.fast.test c.fast.test d.fast.test slow.test")
    assert len(run.stdout.split()) == 5


def serve_dns(world, place, answer):
    """One more DNS server in the world, on UDP."""
    class Server(socketserver.UDPServer):
        address_family = socket.AF_INET6 if ":" in place[0] else socket.AF_INET

        def finish_request(self, request, client):
            self.socket.sendto(answer(request[0]), client)

    with world.inside():
        server = world.enter_context(Server(place, None))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    world.callback(server.shutdown)


@pytest.mark.parametrize("zone", [str, socket.if_nametoindex], ids=["name", "index"])
def test_a_link_local_nameserver(postern, world, zone):
    with world.inside():
        subprocess.run("ip address replace fe80::53/64 dev downlink nodad".split(), check=True)
        place = ("fe80::53", 53, 0, socket.if_nametoindex("downlink"))
    address = world.address()
    serve_dns(world, place, lambda query: reply_to(query, address))
    world.write_etc("resolv.conf", f"nameserver fe80::53%{zone('uplink')}\n")
    assert "ANSWER: 1" in postern.run("--allow a.test", f"{DIG} a.test").stdout


def test_a_nameserver_on_an_unknown_interface_is_reported(postern, world):
    world.host("a.test")
    world.write_etc("resolv.conf", f"nameserver fe80::53%gone0\nnameserver {lab.RESOLVER}\n")
    run = postern.run("--allow a.test", f"{DIG} a.test")
    assert "ANSWER: 1" in run.stdout and "no interface gone0" in run.stderr


def test_use_vc_asks_over_tcp(postern, world):
    world.host("a.test")
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\noptions use-vc\n")
    assert "ANSWER: 1" in postern.run("--allow a.test", f"{DIG} a.test").stdout
    assert {query.transport for query in world.dns.queries} == {"tcp"}


def dropping(kind, address):
    return lambda query: (None if dnslib.QTYPE[dnslib.DNSRecord.parse(query).q.qtype] == kind
                          else reply_to(query, address))


def test_a_dropped_aaaa_query_is_not_waited_for(postern, world):
    origin = world.origin("a.test")
    world.resolve("a.test", dropping("AAAA", origin.address))
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\noptions timeout:30\n")
    assert postern.run("--allow a.test", "curl -sS -m 8 http://a.test/").stdout == origin.greeting


def test_a_dropped_a_query_leaves_the_ipv6_address(postern, world):
    origin = world.origin("a.test", at=lab.PUBLIC6)
    world.resolve("a.test", dropping("A", origin.address))
    world.write_etc("resolv.conf", f"nameserver {lab.RESOLVER}\noptions timeout:1 attempts:1\n")
    assert postern.run("--allow a.test", "curl -sS http://a.test/").stdout == origin.greeting


@pytest.mark.parametrize("answer", [lab.SERVFAIL, lab.REFUSED])
@pytest.mark.parametrize("servers", [1, 2])
def test_a_failure_is_named(postern, world, answer, servers):
    world.resolve("a.test", answer)
    addresses = [lab.RESOLVER, world.address()]
    code = getattr(dnslib.RCODE, answer)
    serve_dns(world, (addresses[1], 53),
              lambda query: query[:2] + bytes([0x81, 0x80 | code]) + query[4:])
    addresses = addresses[:servers]
    world.write_etc("resolv.conf", "".join(f"nameserver {each}\n" for each in addresses))
    detail = postern.run("--allow a.test", f"{DIG} a.test").one("dns", error="failed")["detail"]
    assert answer in detail

"""`postern serve --listen`: the same gates, for clients that ask a proxy."""

import socket
from pathlib import Path

import pytest

import lab
from lab.talk import HALF_CLOSE, REPLY, client_hello, connect, request, start_tls, statuses, talk

BOTH = "--allow example.test --allow other.test"


def ask(postern, daemon, *steps):
    return postern.direct(talk("127.0.0.1", daemon.port, *steps))


def test_clients_with_proxy_variables(postern, world):
    origin, daemon = world.origin("example.test"), postern.serve(BOTH)
    fetch = postern.direct(
        "curl -sS https://example.test/ http://example.test/ && python3 -c \"import urllib.request"
        " as r; print(r.urlopen('https://example.test/').read().decode(), end='')\"",
        env={"http_proxy": daemon.proxy, "https_proxy": daemon.proxy})
    assert fetch.stdout == 3 * origin.greeting
    assert len(daemon.find("connect", proto="tls", via="proxy", decision="allow")) == 2
    assert daemon.one("request", host="example.test", decision="allow")
    assert origin.targets == ["/"] * 3


def test_the_same_proxy_is_inside_each_sandbox(postern, world):
    origin = world.origin("example.test unlisted.test")
    run = postern.run(BOTH, "curl -s -x 198.18.0.1:3128 https://example.test https://unlisted.test")
    assert run.stdout == origin.greeting
    assert run.one("connect", host="unlisted.test", decision="deny", via="proxy")


@pytest.mark.only_as("user")
def test_a_port_alone_binds_loopback(postern):
    port = lab.free_port()
    postern.serve(f"--listen {port}", listen=False)
    rows = [line.split() for table in ("tcp", "tcp6")
            for line in Path("/proc/net", table).read_text().splitlines()]
    bound = {row[1].partition(":")[0] for row in rows if row[1].endswith(f":{port:04X}")}
    assert bound and bound <= {"0100007F", "00000000000000000000000001000000"}


def test_what_is_not_allowed_gets_a_403_with_the_flag(postern, world):
    origin, daemon = world.origin("example.test unlisted.test"), postern.serve(BOTH)
    for steps, rule in [(connect("unlisted.test:443"), "unlisted.test"),
                        (connect("example.test:22"), "example.test:22"),
                        (connect(f"{origin.address}:443"), origin.address),
                        ([request("unlisted.test", "http://unlisted.test/")], "unlisted.test")]:
        answer = ask(postern, daemon, *steps, HALF_CLOSE)
        assert statuses(answer) == [403]
        assert "--allow" in answer.stdout and rule in answer.stdout.partition("--allow")[2]
    assert origin.connections == [] and "unlisted.test" not in world.dns.names


@pytest.mark.parametrize("names", [[b"other.test"], []], ids=["different", "missing"])
def test_the_sni_must_be_the_connect_target(postern, world, names):
    server, daemon = world.serve("example.test other.test", 443), postern.serve(BOTH)
    ask(postern, daemon, *connect("example.test:443"), client_hello(*names), HALF_CLOSE)
    assert daemon.wait_for_record("connect", decision="deny")["reason"] == "name-mismatch"
    assert server.received == b""


def test_requests_inside_a_connect_to_port_80_are_judged(postern, world):
    origin, daemon = world.origin("example.test other.test"), postern.serve(BOTH)
    answer = ask(postern, daemon, *connect("example.test:80"),
                 request("example.test", "/own", last=False), REPLY, request("other.test"))
    assert statuses(answer) == [200, 200, 403]
    assert origin.targets == ["/own"]


def test_each_request_goes_to_its_own_host_on_its_own_verdict(postern, world):
    origins = [world.origin(name) for name in ("example.test", "unlisted.test", "other.test")]
    answer = ask(postern, postern.serve(BOTH), b"".join(
        request(name, f"http://{name}/{name}", last=name == "other.test",
                headers="Proxy-Authorization: Basic eDp5\r\nProxy-Connection: keep-alive\r\n")
        for name in ("example.test", "unlisted.test", "other.test")))
    assert statuses(answer) == [200, 403, 200]
    assert [origin.targets for origin in origins] == [["/example.test"], [], ["/other.test"]]
    assert b"proxy-" not in origins[0].received.lower()


@pytest.mark.only_as("user")
def test_bytes_sent_with_the_connect_are_not_lost(postern, world):
    world.serve("example.test", 7000)
    answer = ask(postern, postern.serve("--allow example.test:7000"),
                 b"CONNECT example.test:7000 HTTP/1.0\r\n\r\nearly", HALF_CLOSE)
    assert answer.output.endswith(b"\r\n\r\nearly")


@pytest.mark.parametrize("at, reason", [(lab.INTERNAL, "internal"), (lab.METADATA, "metadata")])
def test_inward_addresses_are_refused_by_name_and_by_number(postern, world, at, reason):
    origin, daemon = world.origin("example.test", at=at), postern.serve("--allow '*' --audit")
    for host in ("example.test", origin.address, f"[::ffff:{origin.address}]"):
        ask(postern, daemon, *connect(f"{host}:443"), start_tls("example.test"))
        assert statuses(ask(postern, daemon, request(host, f"http://{host}/"))) == [403]
    assert daemon.find(decision="deny", reason=reason)
    assert origin.connections == []


def spellings(address):
    parts = [int(part) for part in address.split(".")]
    number = int.from_bytes(bytes(parts), "big")
    hosts = [
        "denied.test", "DENIED.Test", "denied.test.", "denied.test..", ".denied.test",
        "denied%2etest", "%64enied.test", "denied\u3002test", "\uff44enied.test", "de\xadnied.test",
        "denied.test\0", "denied.test\t", "x@denied.test", "example.test@denied.test",
        "denied.test#example.test", "denied.test\\.example.test", "[denied.test]",
        address, f"{address}.", str(number), hex(number), ".".join(f"0{part:o}" for part in parts),
        f"{parts[0]}.{number & 0xFFFFFF}", f"[::ffff:{address}]",
        f"[::ffff:{number >> 16:x}:{number & 0xFFFF:x}]", f"[64:ff9b::{address}]"]
    ports = ["7000", "07000", "+7000", "72536", "-58536", "0x1b58", "7000.0", "7000:7001", " 7000"]
    return [f"{host}:7000" for host in hosts] + [f"port.test:{port}" for port in ports]


def test_no_spelling_of_a_host_or_port_gets_past_a_deny_rule(postern, world):
    by_name, by_address, by_port = (world.origin(name, http=7000)
                                    for name in ("denied.test", "", "port.test"))
    allowed, wire = world.origin("example.test", http=7000), world.watch()
    daemon = postern.serve(f"--audit --allow '*:7000' --deny denied.test --deny port.test:7000 "
                           f"--deny {by_address.address}")

    def answers(authority):
        raw = authority.encode().decode("latin-1")
        heads = [request(raw, raw, "CONNECT"), request(raw, f"http://{raw}/")]
        return [daemon_status(daemon, head) for head in heads]

    assert answers("example.test:7000") == [200, 200] and allowed.targets == ["/"]
    for authority in spellings(by_address.address):
        assert set(answers(authority)) <= {400, 403}, authority
    assert [wire.to(each.address) for each in (by_name, by_address, by_port)] == [[], [], []]


def daemon_status(daemon, head):
    with socket.create_connection(("127.0.0.1", daemon.port), timeout=20) as link:
        link.sendall(head)
        return int(link.makefile("rb").readline().split()[1])


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_a_connect_is_inspected_where_a_rule_needs_it(postern, world, version):
    origin = world.origin("example.test")
    assert postern("ca", "init", "ca").status == 0
    daemon = postern.serve("--ca ca --allow 'GET example.test/open'")
    fetch = postern.direct(f"curl -s --http{version} -x {daemon.proxy} --cacert ca/ca.pem "
                           "-o /dev/null -w '%{http_code} ' 'https://example.test/{open,closed}'")
    assert fetch.stdout == "200 403 "
    assert origin.targets == ["/open"]


@pytest.mark.only_as("user")
@pytest.mark.parametrize("second", [
    b"GET / HTTP/1.1\r\nHost: a b\r\n\r\n", request("other.test"),
    request("other.test:443", "other.test:443", "CONNECT")])
def test_a_malformed_request_is_not_laid_at_the_previous_host(postern, world, second):
    world.origin("example.test")
    daemon = postern.serve(BOTH)
    first = request("example.test", "http://example.test/", last=False)
    assert statuses(ask(postern, daemon, first + second)) == [200, 400]
    assert "host" not in daemon.wait_for_record("request", reason="bad-request")

"""The fourth gate: a name is resolved once, its addresses are vetted, and only those dialled."""

import time

import pytest

import lab

FETCH = "curl -sS http://example.test/"
SHORTEST_PIN = 5  # seconds
OFF_LIMITS = [(lab.INTERNAL, "internal"), (lab.INTERNAL6, "internal"), (lab.METADATA, "metadata")]


def reachable_origin(postern, world, at):
    origin = world.origin("", at=at)
    url = f"http://{lab.bracketed(origin.address)}/"
    assert postern.direct(["curl", "-sS", url]).stdout == origin.greeting
    return origin


def test_a_name_that_turns_inward_is_never_dialled_there(postern, world):
    public = world.origin("*.rebind.test")
    targets = [reachable_origin(postern, world, at) for at, _ in OFF_LIMITS]
    world.resolve("*.rebind.test", [public.address], ttl=0)
    wire = world.watch()
    fetches = "curl -s 'https://[0-2].rebind.test/'; "
    run = postern.start("--allow '*.rebind.test'",
                        f"{fetches} echo first; read go; {fetches} echo pinned; read go; {fetches}")
    run.wait_for_output("first")
    for number, target in enumerate(targets):
        world.resolve(f"{number}.rebind.test", [target.address], ttl=0)
    run.send()
    run.wait_for_output("pinned")
    time.sleep(SHORTEST_PIN + 0.2)
    assert run.wait().stdout.count(public.greeting) == 6
    for number, (target, (_, reason)) in enumerate(zip(targets, OFF_LIMITS)):
        assert run.find(host=f"{number}.rebind.test", addr=target.address, decision="deny",
                        reason=reason)
        assert wire.to(target.address) == []


@pytest.mark.parametrize("at, reason", OFF_LIMITS)
def test_a_mixed_answer_loses_its_inward_addresses(postern, world, at, reason):
    public, target = world.origin(""), reachable_origin(postern, world, at)
    world.resolve("example.test", [target.address, public.address])
    wire = world.watch()
    run = postern.run("--allow example.test", FETCH)
    assert run.stdout == public.greeting
    assert run.find("dns", host="example.test", addr=target.address, decision="deny", reason=reason)
    assert wire.to(target.address) == []


def test_a_dead_public_address_does_not_fall_back_inward(postern, world):
    target = reachable_origin(postern, world, lab.INTERNAL)
    world.resolve("example.test", [world.address(), target.address])
    wire = world.watch()
    run = postern.run("--allow example.test", FETCH)
    assert target.greeting not in run.stdout
    assert wire.to(target.address) == []


@pytest.mark.only_as("user")
@pytest.mark.parametrize("flags", ["--allow example.test", "--allow '*'", "--audit"])
@pytest.mark.parametrize("address, reason", [
    ("10.77.0.9", "internal"), ("::ffff:10.77.0.9", "internal"), ("64:ff9b::a4d:9", "internal"),
    ("2002:a4d:9::1", "internal"), (f"::ffff:{lab.METADATA}", "metadata"),
])
def test_an_inward_address_is_refused_in_any_wrapping(postern, world, flags, address, reason):
    world.resolve("example.test", [address])
    wire = world.watch()
    run = postern.run(flags, "curl -sS https://example.test/")
    assert run.find("connect", host="example.test", decision="deny", reason=reason)
    assert wire.to(address) == wire.to(address.removeprefix("::ffff:")) == []


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::1", lab.HOST, lab.HOST6])
def test_the_host_itself_is_internal(postern, world, address):
    port = lab.free_port()
    server = world.serve_on_host(address, port)
    world.resolve("example.test", [address])
    run = postern.run(f"--allow example.test:{port}", f"curl -sS http://example.test:{port}/")
    assert run.find("connect", decision="deny", reason="internal")
    assert server.connections == []


def test_internal_opens_a_range_for_one_name_and_allows_nothing(postern, world):
    origin = world.origin("wiki.test other.test unlisted.test", at=lab.INTERNAL)
    run = postern.run(
        "--allow wiki.test --allow other.test --internal wiki.test=10.77.0.0/24 "
        "--internal unlisted.test=10.77.0.0/24",
        "curl -sS https://wiki.test/1 https://other.test/2 https://unlisted.test/3 "
        f"https://{origin.address}/4")
    assert origin.targets == ["/1"] and len(origin.connections) == 1
    assert run.find("connect", host="other.test", decision="deny", reason="internal")


def test_a_deny_range_applies_to_what_a_name_resolves_to(postern, world):
    origin = world.origin("example.test")
    run = postern.run("--allow example.test --deny 192.175.48.0/24", FETCH)
    assert run.find(host="example.test", decision="deny", reason="deny-rule")
    assert origin.connections == []


def test_an_answer_is_pinned(postern, world):
    first, second = world.origin(""), world.origin("")
    world.resolve("example.test", [first.address], [second.address])
    run = postern.run("--allow example.test", f"{FETCH}; {FETCH}; {FETCH}")
    assert run.stdout == 3 * first.greeting
    assert [query.type for query in world.dns.queries].count("A") == 1


@pytest.mark.parametrize("dead, live", [
    ([], lab.PUBLIC6), ([lab.DEAD6], lab.PUBLIC), ([lab.DEAD], lab.PUBLIC6),
    ([lab.DEAD], lab.PUBLIC),
], ids=["ipv6-only", "dead-ipv6", "dead-ipv4", "dead-first"])
def test_the_address_that_answers_is_used(postern, world, dead, live):
    origin = world.origin("example.test", at=live)
    world.resolve("example.test", dead + [origin.address])
    run = postern.run("--allow example.test", "curl -sS -m 5 https://example.test/")
    assert run.stdout == origin.greeting
    assert run.one("connect", decision="allow", addr=origin.address)


@pytest.mark.parametrize("at", [lab.PUBLIC, lab.PUBLIC6, lab.INTERNAL, lab.INTERNAL6])
def test_an_address_rule_opens_that_address_and_port(postern, world, at):
    origin = world.origin("", at=at)
    address = lab.bracketed(origin.address)
    run = postern.run(["--allow", f"{address}:443"],
                      ["curl", "-sSf", f"https://{address}/", f"http://{address}/"])
    assert run.stdout == origin.greeting
    assert [peer.port for peer in origin.connections] == [443]
    assert run.find(port=80, decision="deny")

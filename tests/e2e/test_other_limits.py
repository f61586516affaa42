"""Limits that belong to no other file's subject, each just under and just over."""

import socket
import time

import pytest
import yaml

import lab
from lab import faults
from lab.control import Daemon
from records import lines, request

pytestmark = pytest.mark.only_as("user")


@pytest.mark.parametrize("names", [50, 51])
def test_destinations_in_hints(postern, names):
    run = postern.run("", f"curl -s 'n[1-{names}].test'")
    assert run.stderr.count("postern: denied n") == 50
    assert ("only in the log" in run.stderr) == (names == 51)


def test_workers(postern):
    """What is read after the number of workers is wrong too, so that none is started."""
    under, over = (postern("serve", "--workers", count, "--drain", "x") for count in (256, 257))
    assert (under.status, over.status) == (2, 2)
    assert "--workers" not in under.stderr and "from 1 to 256" in over.stderr


@pytest.mark.parametrize("mirrors", [64, 65])
def test_mirrors_that_learn_tries(postern, mirrors):
    log = postern.write("log", lines(*(
        request("GET", f"mirror{number}.test", "/js/ui/-/ui-1.0.0.tgz")
        for number in range(mirrors))))
    policy = yaml.safe_load(postern("learn", log).stdout)
    assert (len(policy["presets"]), len(policy.get("allow", []))) == (64, mirrors - 64)


def test_pinned_answers(postern, world):
    """Names in the hosts file are pinned like any others, and need no server."""
    address = world.address()
    world.resolve("first.pin.test", [address])
    world.write_etc("hosts", "".join(f"{address} n{number}.pin.test\n" for number in range(8200)))
    run = postern.start("--allow *.pin.test", lab.python("""
import socket, sys
numbers = iter(range(8200))
for line in sys.stdin:
    for _ in range(int(line)):
        socket.gethostbyname(f"n{next(numbers)}.pin.test")
    print(socket.gethostbyname("first.pin.test"), flush=True)"""))
    for step, (others, queries) in enumerate([(0, 1), (4095, 1), (4096, 2)], 1):
        run.send(f"{others}\n")
        run.wait_for(lambda: run.stdout.count("\n") == step, "the look-ups")
        assert [query.type for query in world.dns.queries].count("A") == queries


@pytest.mark.parametrize("addresses, reached", [(16, True), (17, False)])
def test_addresses_in_an_answer(postern, world, addresses, reached):
    origin = world.origin("example.test")
    closed = [world.address() for _ in range(addresses - 1)]
    world.resolve("example.test", [*closed, origin.address])
    run = postern.run("--allow example.test", "curl -fs example.test")
    assert (run.stdout == origin.greeting) == reached


@pytest.mark.only_as("root")
def test_text_that_verify_reads(postern):
    daemon = Daemon(postern)
    sandbox = daemon.attach("job")

    def add_routes(numbers):
        routes = "".join(f"route add 10.{n >> 16}.{n >> 8 & 255}.{n & 255} dev eth0\n"
                         for n in numbers)
        assert sandbox.run(["ip", "-batch", postern.write("routes", routes)]).status == 0

    def says(text):
        verify = daemon("verify", "job", status=1)
        return text in verify.stdout + verify.stderr

    add_routes(range(15000))
    assert says("unexpected IPv4 route to 10.0.0.0/32")
    add_routes(range(15000, 25000))
    assert not says("unexpected IPv4 route")


def test_published_connections_being_dialled(postern, world):
    """A listener that never accepts takes one connection, and leaves the rest unanswered."""
    port = lab.free_port()
    run = postern.start(f"--publish {port}", lab.python(f"""
import socket
listener = socket.create_server(("127.0.0.1", {port}), backlog=0)
filler = socket.create_connection(("127.0.0.1", {port}))
input("listening")"""))
    run.wait_for_output("listening")
    before = faults.descriptors(run.pid)
    for _ in range(260):
        postern.enter_context(socket.create_connection(("127.0.0.1", port)))
    lab.wait_until(lambda: faults.descriptors(run.pid) >= before + 2 * 256)
    time.sleep(0.1)
    assert faults.descriptors(run.pid) <= before + 2 * 256 + 2

"""One sandbox does its worst, and every request of its neighbour on the same monitor succeeds.

With `-s`, each test prints the neighbour's longest wait.
"""

import contextlib
import os
import re
import subprocess

import pytest

import lab
from lab import faults
from lab.control import Daemon
from test_fair_shares import HTTP2

pytestmark = pytest.mark.only_as("user")
MIB = 1 << 20

NEIGHBOUR = """
import select, sys, time, urllib.request
waits = []
while not waits or not select.select([sys.stdin], [], [], 0.02)[0]:
    began = time.monotonic()
    urllib.request.urlopen("http://quiet.test/", timeout=5).read()
    waits.append(time.monotonic() - began)
    if len(waits) == 1:
        print("begun", flush=True)
print(f"{len(waits)} requests, the longest {max(waits):.3f} s")
"""
SLOW_READER = """
import sys, time
with open(sys.argv[1], "rb", buffering=0) as pipe:
    while data := pipe.read(10000):
        time.sleep(len(data) / 1e6)
"""


@contextlib.contextmanager
def neighbour(daemon, world):
    world.origin("quiet.test")
    quiet = daemon.attach("quiet", "--allow", "quiet.test")
    client = daemon.postern.spawn(quiet.inside(lab.python(NEIGHBOUR)))
    client.wait_for_output("begun")
    others = daemon.process.proxies()
    yield lambda: set(daemon.process.proxies()).difference(others).pop()
    assert client.wait().status == 0, client.stderr
    assert "process ended" not in daemon.process.stderr
    print(client.stdout)


def attach(daemon, policy):
    return daemon.attach("busy", "--policy", daemon.postern.write("busy.yaml", policy))


def start(sandbox, program):
    """Runs it until it prints `sent`."""
    client = sandbox.postern.spawn(sandbox.inside(lab.python(program)))
    client.wait_for_output("sent")
    return client


def memory(pid, field):
    return int(lab.proc_status(pid, field).split()[0]) * 1024


def test_long_allowed_paths_behind_a_slow_reader_of_the_log(postern, world):
    world.origin("example.test", http2=True)
    pipe = postern.home / "pipe"
    os.mkfifo(pipe)
    postern.spawn(lab.python(SLOW_READER, postern.own(pipe)))
    daemon = Daemon(postern, "--workers", "1", "--log", pipe)
    with neighbour(daemon, world):
        start(attach(daemon, "{allow: [example.test], inspect: true}"), HTTP2 + """
links = [connect() for _ in range(8)]
for link, session in links:
    ask(session, "GET", "/")
    settle(link, session)
    for _ in range(99):
        ask(session, "GET", "/" + "a" * 3500)
for link, session in links:
    link.sendall(session.data_to_send())
print("sent", flush=True)
input()""")
        for status in (503, 200):
            lab.wait_until(lambda: daemon.call("GET", "/healthz")[0] == status, f"health {status}")


def test_unread_denials_with_large_compressed_headers(postern, world):
    world.origin("example.test")
    daemon = Daemon(postern, "--workers", "1")
    with neighbour(daemon, world) as busy_proxy:
        client = start(attach(daemon, "{allow: [example.test/a], limits: {memory: 32MiB}}"),
                       HTTP2 + """
import contextlib
links = [connect() for _ in range(164)]
session = links[0][1]
for stream in range(1, 200, 2):
    session.send_headers(stream, [(":method", "POST"), (":scheme", "https"), (":path", "/no"),
                                  (":authority", "example.test"), *[("x", "a" * 3000)] * 20])
frames = session.data_to_send()
for link, _ in links:
    with contextlib.suppress(OSError):
        link.sendall(frames)
print("sent", flush=True)
input()""")
        lab.wait_until(lambda: daemon.show("busy")["totals"]["requests"] > 1000)
        proxy = busy_proxy()
        client.send()
        lab.wait_until(lambda: daemon.show("busy")["flows_open"] == 0)
        if not faults.is_sanitized(postern):
            assert memory(proxy, "VmHWM") < 64 * MIB
            lab.wait_until(lambda: memory(proxy, "RssAnon") < 8 * MIB, "memory to be given back")


def test_a_path_with_escapes_against_many_rules_with_wildcards(postern, world):
    world.origin("h.test")
    daemon = Daemon(postern, "--workers", "1")
    rules = ", ".join(f"h.test/**/x{number}/**" for number in range(2000))
    with neighbour(daemon, world):
        path = "/a;b//c%2fd%253b" + "/e" * 4000
        reply = attach(daemon, f"allow: [{rules}]").run(["curl", "-si", f"http://h.test{path}"])
        assert reply.stdout.startswith("HTTP/1.1 403")


def test_downloads_that_are_not_read(postern, world):
    def send_until_closed(peer):
        with contextlib.suppress(OSError):
            for _ in range(64):
                peer.sendall(bytes(MIB))

    world.serve("big.test", 7001, send_until_closed)
    daemon = Daemon(postern, "--workers", "1")
    with neighbour(daemon, world):
        start(attach(daemon, "{allow: [big.test:7001], limits: {memory: 16MiB}}"), """
import contextlib, socket, time
links = []
for _ in range(30):
    with contextlib.suppress(OSError):
        links.append(socket.create_connection(("big.test", 7001)))
        links[-1].sendall(b"x")
        links[-1].recv(8 << 20, socket.MSG_WAITALL)  # so that the kernel grows the buffers
time.sleep(0.5)
print("sent", flush=True)
input()""")

        def queued():
            listed = subprocess.check_output(["ss", "-Htm", "dport = 7001"], text=True)
            return sum(map(int, re.findall(r"skmem:\(r(\d+)", listed)))

        most = 32 * MIB + 30 * 64 * 1024  # a connection that holds under 64 KiB is never reset
        lab.wait_until(lambda: MIB < queued() <= most, "buffers within twice the limit")


def test_past_its_memory_limit_new_work_is_refused(postern, world):
    origin = world.origin("example.test")
    policy = postern.write("policy", "{allow: [example.test], limits: {memory: 16MiB}}")
    run = postern.start(["--policy", policy], lab.python("""
import contextlib, socket, subprocess
links = []
for _ in range(600):
    with contextlib.suppress(OSError):
        links.append(socket.create_connection(("example.test", 80)))
        links[-1].sendall(b"GET / HTTP/1.1\\r\\nX: " + b"a" * 60000)
input()
for link in links:
    link.close()
subprocess.run("curl -sf --retry 20 --retry-delay 1 --retry-all-errors example.test".split())"""))
    run.wait_for_record(reason="limit", detail="limits.memory is used up")
    run.send()
    assert run.wait().stdout == origin.greeting and "process ended" not in run.stderr


def test_an_idle_proxy_exits_and_the_next_one_carries_on(postern, world):
    world.origin("example.test")
    daemon = Daemon(postern, "--workers", "1")
    sandbox = daemon.attach("job", "--allow", "example.test")
    assert not daemon.process.proxies()
    stand_in = sandbox.run("getent ahostsv4 example.test").stdout.split()[0]
    assert daemon.process.proxies()
    lab.wait_until(lambda: not daemon.process.proxies(), "the proxy to exit", timeout=60)
    assert sandbox.run(f"curl -sf --resolve example.test:80:{stand_in} example.test").status == 0
    assert "process ended" not in daemon.process.stderr

"""The proxy's own limits, each just under and just over, with its memory capped."""

import ast
import time

import pytest

import lab
from lab.talk import request, statuses, talk

pytestmark = pytest.mark.only_as("user")
INSPECT = "--allow example.test --inspect"
MEMORY_MAX_KIB = 512 * 1024  # room for a sanitizer's quarantine

HTTP2 = """
import socket, ssl, sys, h2.connection, h2.events
context = ssl.create_default_context()
context.set_alpn_protocols(["h2"])
link = context.wrap_socket(socket.create_connection(("example.test", 443), timeout=20),
                           server_hostname="example.test")
session = h2.connection.H2Connection()
session.initiate_connection()
def ask(path):
    stream = session.get_next_available_stream_id()
    session.send_headers(stream, [(":method", "GET"), (":scheme", "https"),
                                  (":authority", "example.test"), (":path", path)], True)
    return stream
def events():
    while True:
        link.sendall(session.data_to_send())
        yield from session.receive_data(link.recv(65536) or sys.exit(3))
"""


def run_measured(postern, flags, source, *arguments, timeout=60):
    """Runs Python in the sandbox, and checks the worker's peak memory before it ends."""
    run = postern.start(flags, lab.python(
        source + "\nprint('END', file=__import__('sys').stderr); input()", *arguments))
    run.wait_for(lambda: "END" in run.stderr, "the client's end", timeout)
    assert int(lab.proc_status(run.proxies()[0], "VmHWM").split()[0]) < MEMORY_MAX_KIB
    run.send()
    return run.wait()


@pytest.mark.parametrize("size, passes", [(65536, True), (65537, False)])
def test_the_size_of_a_hello(postern, world, size, passes):
    server = world.serve("example.test", 443, lambda peer: peer.drain())
    run = run_measured(postern, "--allow example.test", """
import socket, sys
vector = lambda width, content: len(content).to_bytes(width, "big") + content
def hello(padding):
    extensions = (b"\\0\\0" + vector(2, vector(2, b"\\0" + vector(2, b"example.test")))
                  + b"\\0\\x15" + vector(2, bytes(padding)))
    body = b"\\1" + vector(3, b"\\3\\3" + bytes(33) + vector(2, b"\\xc0\\x2b") + b"\\1\\0"
                           + vector(2, extensions))
    return b"".join(b"\\x16\\3\\1" + vector(2, body[at:at + 16384])
                    for at in range(0, len(body), 16384))
link = socket.create_connection(("example.test", 443))
link.sendall(hello(60000 + int(sys.argv[1]) - len(hello(60000))))
link.shutdown(socket.SHUT_WR)
link.recv(99)""", size)
    assert run.one("connect")["reason"] == ("rule" if passes else "bad-request")
    assert len(server.received) == (size if passes else 0)


@pytest.mark.parametrize("size, status", [(65536, 200), (65537, 431)])
def test_the_size_of_a_head(postern, world, size, status):
    def answer(peer):
        while not peer.received.endswith(b"\r\n\r\n"):
            peer.recv()
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    server = world.serve("example.test", 80, answer)
    padding = size - len(request("example.test", headers="X: \r\n"))
    run = postern.run("--allow example.test", talk(
        "example.test", 80, request("example.test", headers=f"X: {'a' * padding}\r\n")))
    assert statuses(run) == [status]
    assert len(server.connections) == (status == 200)


@pytest.mark.parametrize("streams, refused", [(100, 0), (101, 1)])
def test_streams_on_one_connection(postern, world, streams, refused):
    def hold(asked):
        lab.wait_until(lambda: len(origin.requests) >= 100)
        asked.reply(b"ok")

    origin = world.origin("example.test", {"/hold": hold})
    run = run_measured(postern, INSPECT, HTTP2 + """
left = {ask("/hold") for _ in range(int(sys.argv[1]))}
resets = 0
for event in events():
    resets += isinstance(event, h2.events.StreamReset)
    if isinstance(event, (h2.events.StreamEnded, h2.events.StreamReset)):
        left.discard(event.stream_id)
    if not left:
        break
print(resets)""", streams)
    assert (int(run.stdout), len(origin.requests)) == (refused, 100)


@pytest.mark.parametrize("resets, outcome", [(990, "answered"), (1200, "ended")])
def test_resets_on_one_connection(postern, world, resets, outcome):
    world.origin("example.test")
    run = run_measured(postern, INSPECT, HTTP2 + """
for _ in range(int(sys.argv[1])):
    session.reset_stream(ask("/"))
ask("/")
for event in events():
    if isinstance(event, (h2.events.StreamEnded, h2.events.ConnectionTerminated)):
        break
print("answered" if isinstance(event, h2.events.StreamEnded) else "ended")""", resets)
    assert run.stdout.strip() == outcome


def test_the_deadlines_for_opening(postern, world):
    """One test for all of them, because each takes its 30 seconds."""
    def mute(peer):
        peer.drain()

    world.origin("example.test open.test")
    world.serve("mute.test", 443, mute)
    world.serve("quiet.test", 7000, lambda peer: (time.sleep(32), peer.sendall(b"still here")))
    world.resolve("dead.test", [world.address(lab.DEAD)])
    run = run_measured(postern, [
        "--allow", "open.test", "--allow", "GET example.test/**", "--allow", "GET mute.test/**",
        "--allow", "dead.test", "--allow", "quiet.test:7000",
        "--allow", "MCP example.test tool=a"], """
import concurrent.futures, socket, ssl, time
HEAD = b"GET / HTTP/1.1\\r\\nHost: %s\\r\\n\\r\\n"
dial = lambda host, port: socket.create_connection((host, port), timeout=45)
context = ssl.create_default_context()
secure = lambda host: context.wrap_socket(dial(host, 443), server_hostname=host)
def hello(host):
    out = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=host).do_handshake()
    except ssl.SSLWantReadError:
        return out.read()
def dribble(link, data, seconds):
    try:
        link.sendall(data[:20])
        for at in range(seconds):
            time.sleep(1)
            link.sendall(data[20 + at:21 + at])
        link.sendall(data[20 + seconds:])
        return link.recv(12) or "ended"
    except (ConnectionError, ssl.SSLError):
        return "ended"
def stall_handshake():
    link = dial("example.test", 443)
    link.sendall(hello("example.test"))
    try:
        while link.recv(65536):
            pass
    except ConnectionError:
        pass
    return "ended"
head = HEAD % (b"example.test" + b" " * 30)
post = b"POST / HTTP/1.1\\r\\nHost: example.test\\r\\nContent-Length: 2\\r\\n\\r\\n{"
cases = {
    "hello in time": lambda: dribble(dial("open.test", 443), hello("open.test"), 25)[:1],
    "hello late": lambda: dribble(dial("open.test", 443), hello("open.test"), 32),
    "head in time": lambda: dribble(secure("example.test"), head, 25),
    "head late": lambda: dribble(secure("example.test"), head, 32),
    "held body late": lambda: dribble(secure("example.test"), post, 0),
    "handshake late": stall_handshake,
    "origin dead": lambda: dribble(dial("dead.test", 80), HEAD % b"dead.test", 0),
    "origin mute": lambda: dribble(secure("mute.test"), HEAD % b"mute.test", 0),
    "quiet stream": lambda: dial("quiet.test", 7000).recv(99),
}
with concurrent.futures.ThreadPoolExecutor(len(cases)) as pool:
    print(dict(zip(cases, pool.map(lambda case: case(), cases.values()))))""")
    assert ast.literal_eval(run.stdout) == {
        "hello in time": b"\x16", "hello late": "ended",
        "head in time": b"HTTP/1.1 200", "head late": "ended", "handshake late": "ended",
        "held body late": b"HTTP/1.1 408",
        "origin dead": b"HTTP/1.1 504", "origin mute": b"HTTP/1.1 504",
        "quiet stream": b"still here"}


def test_names_per_sandbox(postern):
    """Names that only a parent resolves need no answer from upstream, which keeps this short."""
    flags = (f"--allow *.example.test --parent-proxy http://127.0.0.1:{lab.free_port()} "
             "--parent-dial unresolved --quiet")
    run = run_measured(postern, flags, """
import socket
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.settimeout(10)
link.connect(("198.18.0.1", 53))
def ask(numbers):
    for number in numbers:
        link.send(b"\\0\\0\\1\\0\\0\\1" + bytes(6)
                  + b"\\6n%05d\\7example\\4test\\0\\0\\1\\0\\1" % number)
    replies = [link.recv(512) for _ in numbers]
    return [reply[3] & 15 or reply[-4:] for reply in replies]
given = [answer for first in range(0, 65534, 62) for answer in ask(range(first, first + 62))]
print((len(set(given)), all(answer[:2] == bytes([198, 19]) for answer in given),
       ask([65534]), ask([0]) == given[:1]))""")
    servfail = 2
    assert ast.literal_eval(run.stdout) == (65534, True, [servfail], True)
    assert run.one("dns", decision="deny", reason="limit", host="n65534.example.test")


def test_a_flood_of_denials_is_counted_and_hides_no_attempt_on_metadata(postern, world):
    world.origin("inward.test", at=lab.METADATA)
    run = run_measured(postern, "--allow inward.test --quiet", """
import socket, subprocess
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.settimeout(10)
link.connect(("198.18.0.1", 53))
for number in range(15000):
    link.send(b"\\0\\0\\1\\0\\0\\1" + bytes(6) + b"\\6n%05d\\4test\\0\\0%c\\0\\1"
              % (number, 28 if number % 2 else 1))
    link.recv(512)
subprocess.run(["curl", "-s", "https://inward.test/"])""")
    logged = len(run.find("dns", decision="deny"))
    lost = sum(record["count"] for record in run.find("lost", reason="limit"))
    assert logged >= 10000 and lost > 0 and logged + lost == 15000
    assert run.one("connect", reason="metadata")

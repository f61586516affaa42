"""Whatever ends a reply half way, the client sees a failure and never a short success."""

import contextlib
import os
import signal
import socket
import threading

import pytest

import lab
from lab.control import Daemon, is_open
from lab.load import echo_frames
from lab.talk import ONLY_HTTP2

pytestmark = pytest.mark.only_as("user")

HALF = b"half" * 50000
FRAMINGS = {"length": {"content-length": 2 * len(HALF)}, "stream": {}, "close": None}
# How it is carried: the rule, curl's flags and URL, and whether the origin speaks HTTP/2.
WAYS = {
    "tcp": ("tcp://example.test:80", "http://example.test/", False),
    "tls": ("example.test", "https://example.test/", False),
    "http": ("example.test", "http://example.test/", False),
    "http-1.0": ("example.test", "-0 http://example.test/", False),
    "1-to-1": ("GET example.test/**", "--http1.1 https://example.test/", False),
    "1-to-2": ("GET example.test/**", "--http1.1 https://example.test/", True),
    "2-to-1": ("GET example.test/**", f"{ONLY_HTTP2} https://example.test/", False),
    "2-to-2": ("GET example.test/**", "--http2 https://example.test/", True),
}


def framings(way):
    return [name for name in FRAMINGS if not (name == "close" and WAYS[way][2])]


class Halfway:
    """An origin that sends half of a body at /FRAMING, and when told to go on, calls `ending`."""

    def __init__(self, world, way, ending=lambda request: None):
        self.go_on, self._ending = threading.Event(), ending
        self.origin = world.origin(
            "example.test", {f"/{name}": self._answer for name in FRAMINGS}, http2=WAYS[way][2])
        world.callback(self.go_on.set)

    def _answer(self, request):
        if (headers := FRAMINGS[request.path[1:]]) is None:
            request.inform(200)
        else:
            request.begin(200, headers)
        request.write(HALF)
        self.go_on.wait()
        self._ending(request)
        return lab.Origin.CLOSE


def fetch(daemon, sandbox, way, framing):
    """Starts curl, and waits until it has the first half."""
    roots = f"--cacert {sandbox.facts['ca']}" if "-to-" in way else ""
    curl = daemon.postern.spawn(sandbox.inside(f"exec curl -sSN {roots} {WAYS[way][1]}{framing}"))
    curl.wait_for(lambda: curl.output == HALF, "the first half")
    return curl


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def daemon(postern, world, way):
    policy = postern.write("policy", f"allow: ['{WAYS[way][0]}']")
    return Daemon(postern, "--policy", policy, "--workers", "1")


def test_an_origin_that_stalls_and_then_resets(daemon, world, way):
    halfway = Halfway(world, way, lambda request: request.peer.reset())
    sandbox = daemon.attach("job")
    for framing in framings(way):
        halfway.go_on.clear()
        curl = fetch(daemon, sandbox, way, framing)
        halfway.go_on.set()
        assert curl.wait().status != 0 and curl.output == HALF, framing
    if way[0] != "2":
        lab.wait_until(
            lambda: len(daemon.process.find("close", why="origin-reset")) == len(framings(way)))


def end_by_reload(daemon):
    daemon.postern.write("policy", "allow: [other.test]")
    daemon("reload")


def end_by_path(daemon):
    daemon.postern.write("policy", "allow: ['GET example.test/other']")
    daemon("reload")


ENDINGS = {
    "reload": end_by_reload,
    "narrower reload": end_by_path,
    "cut": lambda daemon: daemon("cut", "job"),
    "assign": lambda daemon: daemon("assign", "job"),
    "kill": lambda daemon: os.kill(daemon.process.proxies()[0], signal.SIGKILL),
}


def test_postern_ends_a_reply_half_way(daemon, world, way):
    policy = (daemon.postern.home / "policy").read_text()
    halfway, sandbox = Halfway(world, way), daemon.attach("job")
    for name, end in ENDINGS.items():
        # The lab's HTTP/2 origin answers one stream at a time.
        chosen = ["stream"] if WAYS[way][2] else framings(way)[1:]
        halfway.go_on.clear()
        curls = [fetch(daemon, sandbox, way, framing) for framing in chosen]
        end(daemon)
        assert all(curl.wait().status != 0 and curl.output == HALF for curl in curls), name
        halfway.go_on.set()
        lab.wait_until(lambda: all(peer.finished for peer in halfway.origin.connections))
        daemon.postern.write("policy", policy)
        assert daemon.call("POST", "/v1/reload", {})[0] == 200
        daemon.call("POST", "/v1/sandboxes/job/resume")


def test_a_reload_that_still_allows_a_reply_lets_it_finish(daemon, world, way):
    halfway = Halfway(world, way, lambda request: (request.write(HALF), request.end()))
    curl = fetch(daemon, daemon.attach("job"), way, "length")
    daemon.postern.write("policy", f"allow: ['{WAYS[way][0]}', other.test]")
    daemon("reload")
    halfway.go_on.set()
    assert curl.wait().status == 0 and curl.output == 2 * HALF


READ_TO_THE_END = """
import socket, ssl
context = ssl.create_default_context()
context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
link = context.wrap_socket(socket.create_connection(("example.test", 443)),
                           server_hostname="example.test", suppress_ragged_eofs=False)
link.sendall(b"GET /close HTTP/1.1\\r\\nHost: example.test\\r\\n\\r\\n")
while link.recv(65536):
    pass
"""


@pytest.mark.parametrize("notifies", [True, False], ids=["close_notify", "ragged"])
@pytest.mark.parametrize("way", ["tls", "1-to-1", "2-to-1"])
def test_a_body_that_ends_with_tls_is_whole_only_after_close_notify(postern, world, way, notifies):
    halfway = Halfway(world, way, lambda request: notifies or socket.socket.shutdown(
        request.peer.socket, socket.SHUT_WR))
    halfway.go_on.set()
    client = f"curl -sS {WAYS[way][1]}close" if way == "2-to-1" else lab.python(READ_TO_THE_END)
    assert (postern.run(["--allow", WAYS[way][0]], client).status == 0) == notifies


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("way", ["tcp", "http", "1-to-1", "2-to-2"])
def test_postern_ends_an_upload_half_way(postern, world, way, ending):
    rule, words, http2 = WAYS[way]
    origin = world.origin("example.test", http2=http2)
    policy = postern.write("policy", f"allow: ['{rule.replace('GET', 'PUT')}']")
    daemon = Daemon(postern, "--policy", policy, "--workers", "1")
    sandbox = daemon.attach("job")
    curl = postern.spawn(sandbox.inside(
        f"exec curl -fsS --cacert {sandbox.facts['ca']} -H Expect: -T . {words}"))
    curl.send("first")
    curl.wait_for(lambda: b"first" in origin.received, "the first piece")
    ENDINGS[ending](daemon)
    with contextlib.suppress(BrokenPipeError):
        curl.send("second")
    assert curl.wait().status != 0
    lab.wait_until(lambda: origin.connections[0].finished)
    assert origin.requests[0].body is None and b"second" not in origin.received


WEBSOCKET = """
import socket, ssl, sys
link = ssl.create_default_context(cafile=sys.argv[1]).wrap_socket(
    socket.create_connection(("example.test", 443)), server_hostname="example.test")
link.sendall(b"GET /socket HTTP/1.1\\r\\nHost: example.test\\r\\nConnection: Upgrade\\r\\n"
             b"Upgrade: websocket\\r\\n\\r\\n")
assert link.recv(999).startswith(b"HTTP/1.1 101")
for line in sys.stdin:
    try:
        link.sendall(b"x")
        print("open" if link.recv(1) else "closed", flush=True)
    except OSError:
        print("closed", flush=True)
"""


@pytest.mark.parametrize("ending", ENDINGS)
def test_postern_ends_a_websocket(postern, world, ending):
    origin = world.origin("example.test", {"/socket": echo_frames})
    policy = postern.write("policy", "allow: [WEBSOCKET example.test/socket]")
    daemon = Daemon(postern, "--policy", policy, "--workers", "1")
    sandbox = daemon.attach("job")
    client = postern.spawn(sandbox.inside(lab.python(WEBSOCKET, sandbox.facts["ca"])))
    assert is_open(client)
    daemon("grant", "job", "other.test")
    assert is_open(client)
    ENDINGS[ending](daemon)
    assert not is_open(client)
    lab.wait_until(lambda: origin.connections[0].finished)


@pytest.mark.parametrize("sent, passed", [(16, 16), (17, 16)])
def test_informational_replies_to_one_request(postern, world, sent, passed):
    def chatter(request):
        for _ in range(sent):
            request.inform(103)
        request.reply(b"done")

    world.origin("example.test", {"/": chatter})
    run = postern.run("--allow example.test", "curl -sSi example.test")
    assert run.stdout.count("HTTP/1.1 103") == passed and run.stdout.endswith("done")

"""Raw TCP, and how bytes, ends and resets cross a tunnel."""

import hashlib
import inspect
import os
import re
import signal
import socket

import pytest

import lab
from lab.talk import HALF_CLOSE, RESET, talk

ALLOW = "--allow example.test:7000"
MIB = 1 << 20
CONNECT = "import socket, sys; link = socket.create_connection(('example.test', 7000))\n"


def test_the_server_may_speak_first(postern, world):
    world.serve("example.test", 7000, lambda peer: peer.sendall(b"220 ready\r\n"))
    run = postern.run(ALLOW, talk("example.test", 7000))
    assert (run.status, run.output) == (0, b"220 ready\r\n")


def test_a_tcp_rule_lets_any_bytes_through_a_web_port(postern, world):
    world.serve("example.test", 443)
    run = postern.run("--allow tcp://example.test:443",
                      talk("example.test", 443, b"SSH-2.0-client\r\n", HALF_CLOSE))
    assert run.output == b"SSH-2.0-client\r\n"


@pytest.mark.parametrize("rule", ["example.test", "example.test:7001", "other.test:7000"])
def test_another_port_is_refused(postern, world, rule):
    server = world.serve("example.test other.test", 7000)
    run = postern.run(f"--allow {rule} --allow example.test",
                      talk("example.test", 7000, b"hello", HALF_CLOSE))
    assert run.output == b""
    assert run.one("connect", host="example.test", port=7000, decision="deny", reason="no-rule")
    assert server.connections == []


def test_a_refused_port_does_not_wait_for_the_client_to_speak(postern, world):
    world.serve("example.test", 22)
    run = postern.run("--allow example.test", lab.python(
        "import socket; socket.create_connection(('example.test', 22), timeout=3).recv(1)"))
    assert "ConnectionResetError" in run.stderr or "ConnectionRefusedError" in run.stderr


def test_a_few_bytes_after_bulk_arrive_while_the_sender_waits(postern, world):
    """Reads of bulk are batched, and these bytes alone never fill a batch."""
    def serve(peer):
        peer.recv()
        peer.sendall(bytes(8 * MIB))
        lab.wait_until(lambda: "bulk" in run.stdout, "the end of the bulk")
        peer.sendall(b"event")
        while peer.received_count < 8 * MIB + 2 and peer.recv(MIB):
            pass
        peer.sendall(b"thanks")

    world.serve("example.test", 7000, serve)
    run = postern.start(ALLOW, lab.python(CONNECT + f"""
link.sendall(sys.stdin.buffer.read(1))
source = link.makefile("rb")
source.read({8 * MIB})
print("bulk", flush=True)
print(source.read(5).decode())
link.sendall(bytes({8 * MIB + 1}))
print(source.read(6).decode())
"""))
    run.send()
    assert run.wait().stdout.split() == ["bulk", "event", "thanks"]


def test_more_slow_readers_than_pipes_each_get_their_own_bytes(postern, world):
    contents = [os.urandom(12 * MIB) for _ in range(5)]
    world.serve("example.test", 7000, lambda peer: peer.sendall(contents[peer.recv()[0]]))
    run = postern.run(ALLOW, lab.python("""
import hashlib, socket, time
links = [socket.create_connection(("example.test", 7000)) for _ in range(5)]
for number, link in enumerate(links):
    link.sendall(bytes([number]))
time.sleep(0.3)
for link in links:
    print(hashlib.sha256(link.makefile("rb").read()).hexdigest())
"""))
    assert run.stdout.split() == [hashlib.sha256(content).hexdigest() for content in contents]


def test_the_client_can_finish_first(postern, world):
    def answer_at_the_end(peer):
        peer.drain()
        peer.sendall(b"got " + peer.received)

    world.serve("example.test", 7000, answer_at_the_end)
    run = postern.run(ALLOW, talk("example.test", 7000, b"question", HALF_CLOSE))
    assert (run.status, run.output) == (0, b"got question")
    assert run.one("close", bytes_out=8, bytes_in=12, why="done")


def test_the_server_can_finish_first(postern, world):
    def listen_after_the_end(peer):
        peer.sendall(b"bye")
        peer.socket.shutdown(socket.SHUT_WR)
        peer.drain()

    server = world.serve("example.test", 7000, listen_after_the_end)
    run = postern.start(ALLOW, lab.python(
        CONNECT + "link.sendall(b'after ' + link.makefile('rb').read()); link.close(); input()"))
    lab.wait_until(lambda: server.connections and server.connections[0].finished)
    assert (server.received, server.connections[0].error) == (b"after bye", None)
    assert run.wait_for_record("close")["why"] == "done"


def test_what_was_sent_just_before_the_command_exits_arrives(postern, world):
    server = world.serve("example.test", 7000, lambda peer: peer.drain())
    postern.run(ALLOW, lab.python(CONNECT + "import os; link.sendall(b'last words'); os._exit(0)"))
    lab.wait_until(lambda: server.connections and server.connections[0].finished, timeout=5)
    assert server.received == b"last words"


def test_the_servers_reset_is_a_reset(postern, world):
    world.serve("example.test", 7000, lambda peer: (peer.recv(), peer.reset()))
    run = postern.run(ALLOW, talk("example.test", 7000, b"hello"))
    assert run.status == RESET
    assert run.one("close", why="origin-reset")


def test_the_clients_reset_is_a_reset(postern, world):
    server = world.serve("example.test", 7000)
    run = postern.start(ALLOW, lab.python(
        CONNECT + "link.sendall(b'x'); link.recv(1, socket.MSG_PEEK); link.close(); input()"))
    assert run.wait_for_record("close")["why"] == "client-reset"
    lab.wait_until(lambda: server.connections[0].finished)
    assert isinstance(server.connections[0].error, ConnectionResetError)


def test_a_closed_port_is_a_failure_and_not_a_denial(postern, world):
    world.host("example.test")
    run = postern.run(ALLOW, talk("example.test", 7000))
    assert run.status != 0
    assert run.one("connect", decision="allow")["error"]
    assert "example.test" in run.stderr and "--allow" not in run.stderr


def test_bytes_cross_unchanged_in_both_directions_at_once(postern, world):
    world.serve("example.test", 7000)
    data = os.urandom(32 * MIB)
    postern.write("data", data)
    run = postern.run(ALLOW, lab.python(CONNECT + """
import hashlib, threading
def send():
    link.sendall(open("data", "rb").read())
    link.shutdown(socket.SHUT_WR)
threading.Thread(target=send).start()
print(hashlib.sha256(link.makefile("rb").read()).hexdigest())"""))
    assert run.stdout.strip() == hashlib.sha256(data).hexdigest()
    assert run.one("close", bytes_out=len(data), bytes_in=len(data))


def fill(link):
    """Sends until the other end has stopped taking bytes, and says how many it took."""
    link.settimeout(0.4)
    sent = 0
    try:
        while sent < 512 << 20:
            sent += link.send(bytes(1 << 20))
    except TimeoutError:
        pass
    return sent


KERNEL_BUFFERS = 64 * MIB  # four socket buffers at their largest, and a pipe, fit in this


def test_a_client_that_does_not_read_stops_the_server(postern, world):
    sent = []
    world.serve("example.test", 7000, lambda peer: sent.append(fill(peer.socket)))
    run = postern.start(ALLOW, lab.python(
        CONNECT + "sys.stdin.read(); print(len(link.makefile('rb').read()))"))
    lab.wait_until(lambda: sent)
    assert sent[0] < KERNEL_BUFFERS
    assert run.wait().stdout == f"{sent[0]}\n"


def test_a_server_that_does_not_read_stops_the_client(postern, world):
    def read_later(peer):
        lab.wait_until(lambda: run.stdout.endswith("\n"))
        peer.drain()

    server = world.serve("example.test", 7000, read_later)
    run = postern.start(ALLOW, lab.python(
        CONNECT + inspect.getsource(fill) + "print(fill(link), flush=True); link.close(); input()"))
    run.wait_for_record("close")
    lab.wait_until(lambda: server.connections[0].finished)
    assert server.connections[0].received_count == int(run.stdout) < KERNEL_BUFFERS


def test_a_download_is_spliced(postern, world, tmp_path):
    size = 64 * MIB
    world.origin("example.test", {"/big": bytes(size)})
    run = postern.start("--allow example.test",
                        "echo ready; read go; curl -sS https://example.test/big | wc -c; read done")
    run.wait_for_output("ready")
    [worker] = run.proxies()
    tracer = lab.Process(["strace", "-e", "trace=splice", "-o", tmp_path / "calls", "-p", worker])
    tracer.wait_for_output("attached")
    run.send()
    run.wait_for_output(str(size))
    tracer.stop()
    spliced = sum(map(int, re.findall(r"= (\d+)$", (tmp_path / "calls").read_text(), re.M)))
    assert spliced > 0.95 * 2 * size  # into a pipe, and out of it


def test_killing_the_proxy_opens_nothing(postern, world):
    server, other = world.serve("example.test", 7000), world.origin("other.test")
    run = postern.start(ALLOW, lab.python(CONNECT + f"""
def attempt(action):
    try:
        print(action(), flush=True)
    except OSError:
        print("failed", flush=True)
link.sendall(b"before"); print(link.recv(9).decode(), flush=True); input()
attempt(lambda: (link.sendall(b"after"), link.recv(9))[1] or "failed")
attempt(lambda: socket.create_connection(("{other.address}", 80), timeout=1))
attempt(lambda: socket.create_connection(("{server.address}", 7000), timeout=1))
"""))
    run.wait_for_output("before")
    wire = world.watch()
    [worker] = run.proxies()
    os.kill(worker, signal.SIGKILL)
    lab.wait_until(lambda: server.connections[0].finished)
    run.send()
    assert run.wait().stdout.split() == ["before", "failed", "failed", "failed"]
    assert server.received == b"before" and len(server.connections) == 1
    assert wire.to(other.address) == []
    assert run.one("connect", decision="allow", port=7000)

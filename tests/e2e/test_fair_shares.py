"""What one sandbox can take of its worker's time and memory, which others share."""

import pytest

import lab
from lab.control import Daemon, is_open

pytestmark = pytest.mark.only_as("user")

HTTP2 = """
import socket, ssl, sys, h2.connection, h2.events
def connect():
    context = ssl._create_unverified_context()
    context.set_alpn_protocols(["h2"])
    link = context.wrap_socket(socket.create_connection(("example.test", 443), timeout=20),
                               server_hostname="example.test")
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    session = h2.connection.H2Connection()
    session.initiate_connection()
    return link, session
def ask(session, method, path):
    stream = session.get_next_available_stream_id()
    session.send_headers(stream, [(":method", method), (":scheme", "https"),
                                  (":authority", "example.test"), (":path", path)], method == "GET")
    return stream
def settle(link, session):
    session.ping(bytes(8))
    link.sendall(session.data_to_send())
    while not any(isinstance(event, h2.events.PingAckReceived)
                  for event in session.receive_data(link.recv(65536))):
        pass
"""
CONNECTIONS, STREAMS = 30, 100


def test_costly_requests_do_not_hold_up_another_sandbox(postern, world):
    world.origin("example.test")
    world.serve("echo.test", 7000)
    daemon = Daemon(postern, "--workers", "1")
    busy = daemon.attach("busy", "--allow", "example.test/a", "--deny", "example.test/**/b")
    held = daemon.attach("quiet", "--allow", "echo.test:7000").hold("echo.test")
    # Header compression repeats, in a few bytes, a long path that can be read in many ways.
    flood = postern.spawn(busy.inside(lab.python(HTTP2 + f"""
links = [connect() for _ in range({CONNECTIONS})]
for _ in range({STREAMS}):
    ask(links[0][1], "GET", "/a;b//c%2fd%253b" + "/e" * 1900)
frames = links[0][1].data_to_send()
for link, _ in links:
    link.sendall(frames)
print("sent", flush=True)
input()""")))
    flood.wait_for_output("sent")
    assert is_open(held) and is_open(held)
    daemon("cut", "busy")
    assert len(daemon.process.find("request")) < CONNECTIONS * STREAMS / 2
    assert is_open(held)


def test_windows_grow_only_within_a_total_for_the_sandbox(postern, world):
    def read_and_wait(asked):
        for piece in asked.pieces():
            taken.append(len(piece))

    taken = []
    world.origin("example.test", {"/upload": read_and_wait})
    run = postern.start("--allow example.test --inspect", lab.python(HTTP2 + """
links = [connect(), connect()]
for link, session in links:
    settle(link, session)
    for _ in range(100):
        stream = ask(session, "POST", "/upload")
        for _ in range(3):
            session.send_data(stream, bytes(16384))
    settle(link, session)
input()
for link, session in 2 * links:
    settle(link, session)
print(sum(stream.outbound_flow_control_window
          for _, session in links for stream in session.streams.values()))"""))
    run.wait_for(lambda: sum(taken) == 200 * 3 * 16384, "the uploads")
    run.send("\n")
    assert 48 << 20 < int(run.wait().stdout) <= (64 << 20) + 200 * 65535

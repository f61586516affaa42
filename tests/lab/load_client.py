"""The sandbox's side of lab.load, which passes this file's text to Python.

Each line of input is a number of rounds, or `start` and then `stop`. In a round, every kind of
traffic is tried once, each in a thread of its own. The answer is a line of JSON that counts the
outcomes: "ok"; "failed", which the client could see; or "wrong", which it could not.
"""

import collections
import concurrent.futures
import contextlib
import http.client
import itertools
import json
import os
import socket
import ssl
import sys
import threading

import h2.connection
import h2.events
import h2.exceptions

TIMEOUT = float(sys.argv[1])
PREFIX = os.urandom(4).hex()
serial = itertools.count()
contexts = {protocol: ssl.create_default_context(cafile=sys.argv[2] or None)
            for protocol in ("http/1.1", "h2")}
for protocol, context in contexts.items():
    context.set_alpn_protocols([protocol])


def dial(host, port, protocol=None):
    link = socket.create_connection((host, port), timeout=TIMEOUT)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return contexts[protocol].wrap_socket(link, server_hostname=host) if protocol else link


def receive(link):
    data = link.recv(65536)
    if not data:
        raise ConnectionError("ended early")
    return data


def echo(link, body):
    link.sendall(body)
    reply = b""
    while len(reply) < len(body):
        reply += receive(link)
    return reply


def tunnel(host, port, protocol, path, body):
    with dial(host, port, protocol) as link:
        return echo(link, body)


def http1(host, port, protocol, path, body):
    with contextlib.closing(http.client.HTTPConnection(host, port)) as connection:
        connection.sock = dial(host, port, protocol)
        token = protocol and host.startswith("one.") and os.environ.get("TOKEN")
        connection.request("POST", path, body, {"Authorization": token} if token else {})
        reply = connection.getresponse()
        content = reply.read()
        return content if reply.status == 200 else None


def http2(host, port, protocol, path, body):
    session = h2.connection.H2Connection()
    session.initiate_connection()
    session.send_headers(
        1, [(":method", "POST"), (":scheme", "https"), (":authority", host), (":path", path)])
    for at in range(0, len(body), 16384):
        session.send_data(1, body[at:at + 16384])
    session.end_stream(1)
    reply = b""
    with dial(host, port, protocol) as link:
        while True:
            link.sendall(session.data_to_send())
            for event in session.receive_data(receive(link)):
                if isinstance(event, h2.events.DataReceived):
                    reply += event.data
                elif isinstance(event, h2.events.StreamEnded):
                    return reply
                elif isinstance(event, h2.events.StreamReset) or (
                        isinstance(event, h2.events.ResponseReceived)
                        and dict(event.headers)[b":status"] != b"200"):
                    return None


def websocket(host, port, protocol, path, body):
    with dial(host, port, protocol) as link:
        link.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\n"
                     "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                     "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode())
        head = b""
        while b"\r\n\r\n" not in head:
            head += receive(link)
        return echo(link, body) if head.startswith(b"HTTP/1.1 101") else None


KINDS = {
    "tcp": (tunnel, "tcp.load.test", 7000, None, ""),
    "tls": (tunnel, "tls.load.test", 443, "http/1.1", ""),
    "http": (http1, "one.load.test", 80, None, "/echo"),
    "1-to-1": (http1, "one.load.test", 443, "http/1.1", "/echo"),
    "1-to-2": (http1, "two.load.test", 443, "http/1.1", "/echo"),
    "2-to-1": (http2, "one.load.test", 443, "h2", "/echo"),
    "2-to-2": (http2, "two.load.test", 443, "h2", "/echo"),
    "websocket": (websocket, "one.load.test", 443, "http/1.1", "/socket"),
    "denied name": (http1, "denied.load.test", 80, None, "/echo"),
    "denied path": (http2, "one.load.test", 443, "h2", "/denied"),
}


def attempt(kind):
    client, host, port, protocol, folder = KINDS[kind]
    number = next(serial)
    body = os.urandom(40000 if number % 3 == 0 else 100)
    try:
        reply = client(host, port, protocol, f"{folder}/{PREFIX}-{number}", body)
    except (OSError, http.client.HTTPException, h2.exceptions.H2Error):
        reply = None
    return "failed" if reply is None else "ok" if reply == body else "wrong"


def repeat(kind, rounds, stop):
    outcomes = collections.Counter()
    for _ in rounds:
        outcomes[outcome := attempt(kind)] += 1
        if stop.wait(0 if outcome == "ok" else 0.02):
            break
    return outcomes


print("ready", flush=True)
with concurrent.futures.ThreadPoolExecutor(len(KINDS)) as pool:
    while line := sys.stdin.readline().strip():
        stop = threading.Event()
        rounds = range(sys.maxsize if line == "start" else int(line))
        tallies = {kind: pool.submit(repeat, kind, rounds, stop) for kind in KINDS}
        if line == "start":
            sys.stdin.readline()
            stop.set()
        print(json.dumps({kind: tally.result() for kind, tally in tallies.items()}), flush=True)

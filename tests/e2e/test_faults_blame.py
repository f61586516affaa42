"""When the proxy has no memory, the log says `limit`. It never blames the client."""

import pytest

from lab import faults
from lab.postern import python

pytestmark = pytest.mark.only_as("user")

POLICY = """
allow: [tunnel.test, "GET example.test/a/**", "tcp://raw.test:80"]
deny: [denied.test]
secrets: {TOKEN: {to: ["https://example.test/**"], exclusive: true}}
"""

# For each two lines of input: opens a connection, and then sends its first message in two parts.
CLIENT = """
import base64, contextlib, os, socket, ssl, sys, time
context, hello = ssl.create_default_context(), ssl.MemoryBIO()
with contextlib.suppress(ssl.SSLWantReadError):
    context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname="tunnel.test").do_handshake()
hello = hello.read()[5:]
records = b"".join(b"\\x16\\3\\1" + len(part).to_bytes(2, "big") + part
                   for part in (hello[:100], hello[100:]))
def request(host, header):
    return b"GET /a/%%62 HTTP/1.1\\r\\nHost: %s\\r\\n%s\\r\\n\\r\\n" % (host, header)
basic = b"Authorization: Basic " + base64.b64encode(b"x:" + os.environb[b"TOKEN"])
host, port, message = {
    "hello": ("tunnel.test", 443, records),
    "head": ("example.test", 80, request(b"example.test", b"X: " + b"x" * 600)),
    "basic": ("example.test", 443, request(b"example.test", basic)),
    "raw": ("raw.test", 80, request(b"denied.test", b"X: x")),
}[sys.argv[1]]
address = socket.gethostbyname(host)
while sys.stdin.readline():
    link = socket.create_connection((address, port), 1)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.argv[1] == "basic":
        link = context.wrap_socket(link, server_hostname=host)
    time.sleep(0.005)
    print("open", flush=True)
    sys.stdin.readline()
    with link, contextlib.suppress(OSError):
        link.sendall(message[:3])
        time.sleep(0.005)
        link.sendall(message[3:])
        link.recv(1)
    print("done", flush=True)
"""


@pytest.mark.parametrize("kind", ["hello", "head", "basic", "raw"])
def test_a_failed_allocation_is_logged_as_a_limit(postern, world, kind):
    origin = world.origin("example.test tunnel.test raw.test")
    allocations = faults.Allocations(postern)
    run = postern.start(["--policy", postern.write("policy", POLICY)], python(CLIENT, kind),
                        env={"TOKEN": "value"})

    def advance(word):
        count = run.stdout.count(word)
        run.send()
        run.wait_for(lambda: run.stdout.count(word) > count, word)

    def send(*failure):
        advance("open")
        with allocations.failing(run.proxies()[0], *failure):
            advance("done")

    send()  # starts OpenSSL and looks the name up
    send()
    for step in range(1, min(allocations.made, 30) + 1):
        send(step)
    assert run.wait().status == 0
    reasons = {record["reason"] for record in run.find(decision="deny")}
    assert reasons <= {"limit", "deny-rule" if kind == "raw" else "limit"}
    assert b"denied.test" not in origin.received

"""A client that sends exactly the bytes it is given, and prints all that comes back."""

import ast

from .postern import python

# Steps, besides bytes to send.
REPLY = "reply"  # read one HTTP head, and a body if it states a length
HALF_CLOSE = "half-close"
NOT_FOUND, RESET, REFUSED = 2, 104, 111  # exit statuses; 0 is an orderly end
# With --http2 alone, curl also offers HTTP/1.1, and gets that from an origin that has no HTTP/2.
# With these flags, curl 7.88 can make only one request.
ONLY_HTTP2 = "--no-alpn --http2-prior-knowledge"

_SOURCE = r"""
import ast, re, socket, sys
host, port, steps = ast.literal_eval(sys.argv[1])
out = sys.stdout.buffer

def take(size):
    data = link.recv(size)
    out.write(data)
    return data or sys.exit(0)

def read_reply():
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += take(1)
    left = int((re.findall(rb"(?i)\ncontent-length: *(\d+)", head) or [0])[0])
    while left:
        left -= len(take(left))

try:
    link = socket.create_connection((host.encode(), port), timeout=20)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for step in steps:
        if step == "reply":
            read_reply()
        elif step == "half-close":
            link.shutdown(socket.SHUT_WR)
        elif isinstance(step, dict):
            import ssl
            context = ssl.create_default_context()
            context.check_hostname = False
            link = context.wrap_socket(link, **step)
        else:
            link.sendall(step)
    while True:
        take(65536)
except OSError as error:
    print(repr(error), file=sys.stderr)
    sys.exit(2 if isinstance(error, socket.gaierror) else error.errno or 1)
"""


def talk(host, port, *steps):
    """The command that takes those steps, and then reads until the connection ends."""
    return python(_SOURCE, repr((host, port, steps)))


def start_tls(name):
    """The step that shakes hands. The chain is verified, and the name is not."""
    return {"server_hostname": name}


def request(host, target="/", method="GET", headers="", body="", last=True):
    """An HTTP/1.1 request. Nothing is added to describe `body`."""
    ending = "Connection: close\r\n" if last else ""
    head = f"{method} {target} HTTP/1.1\r\nHost: {host}\r\n{headers}{ending}\r\n"
    return (head + body).encode("latin-1")


def connect(authority):
    """The steps that ask an explicit proxy for a tunnel."""
    return request(authority, authority, "CONNECT", last=False), REPLY


def statuses(process):
    """The status of each HTTP/1 reply that it printed."""
    return [int(rest[:3]) for rest in process.output.split(b"HTTP/1.1 ")[1:] if rest[:3].isdigit()]


def _vector(width, content):
    return len(content).to_bytes(width, "big") + content


def client_hello(*names):
    """A TLS record with a hello that has a server_name extension for each name, in any bytes."""
    extensions = b"".join(
        b"\0\0" + _vector(2, _vector(2, b"\0" + _vector(2, name))) for name in names)
    body = (b"\3\3" + bytes(32) + _vector(1, b"") + _vector(2, b"\xc0\x2b") + _vector(1, b"\0")
            + _vector(2, extensions + b"\0\x17\0\0"))
    return b"\x16\3\1" + _vector(2, b"\1" + _vector(3, body))


_HTTP2_SOURCE = r"""
import ast, socket, ssl, sys, h2.config, h2.connection, h2.events, h2.exceptions
host, connections = ast.literal_eval(sys.argv[1])
context = ssl.create_default_context()
context.set_alpn_protocols(["h2"])
for requests in connections:
    link = socket.create_connection((host, 443), timeout=20)
    link = context.wrap_socket(link, server_hostname=host)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    session = h2.connection.H2Connection(h2.config.H2Configuration(
        validate_outbound_headers=False, normalize_outbound_headers=False))
    session.initiate_connection()
    replies = {}
    for fields, body in requests:
        stream = session.get_next_available_stream_id()
        replies[stream] = [0, b""]
        session.send_headers(stream, fields, end_stream=body is None)
        if body is not None:
            session.send_data(stream, body, end_stream=True)
    unfinished = set(replies)
    while unfinished:
        link.sendall(session.data_to_send())
        if not (received := link.recv(65536)):
            break
        for event in session.receive_data(received):
            if isinstance(event, h2.events.ResponseReceived):
                replies[event.stream_id][0] = int(dict(event.headers)[b":status"])
            elif isinstance(event, h2.events.DataReceived):
                replies[event.stream_id][1] += event.data
                session.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, (h2.events.StreamEnded, h2.events.StreamReset)):
                unfinished.discard(event.stream_id)
    print(list(replies.values()))
"""


def talk_http2(host, *requests, apart=False):
    """The command that sends those streams at once, unchecked. Read it with `http2_replies`."""
    connections = [[each] for each in requests] if apart else [requests]
    return python(_HTTP2_SOURCE, repr((host, connections)))


def stream(authority, path="/", method="GET", headers=(), body=None):
    fields = [(":method", method), (":scheme", "https"), (":authority", authority), (":path", path)]
    return [(name.encode(), value.encode("latin-1")) for name, value in [*fields, *headers]], body


def http2_replies(process):
    """A status and a body for each stream. The status is 0 for one that got no reply."""
    return ast.literal_eval(process.stdout)

"""A small HTTP/1.1 origin that records its requests, and whose replies a test can script."""

import email.parser
import io

from .server import Server


class Request:
    """`head` is as it arrived. `body` and `trailers` are there once the body has been read."""

    def __init__(self, peer, reader, head):
        self.peer, self.reader, self.head = peer, reader, head
        line, _, fields = head.partition(b"\r\n")
        self.method, self.target = (line.decode("latin-1").split(" ") + [""])[:2]
        self.path = self.target.partition("?")[0]
        self.headers = email.parser.BytesHeaderParser().parsebytes(fields)
        self.body = self.trailers = None

    def pieces(self):
        """Yields the body as it arrives."""
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            yield from self._exactly(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self._line().partition(b";")[0], 16):
            yield from self._exactly(size)
            self._line()
        self.trailers = b"".join(iter(self._line, b"\r\n"))

    def read(self):
        self.body = b"".join(self.pieces())
        return self.body

    def send(self, data):
        self.peer.sendall(data)

    def send_chunk(self, data):
        self.send(b"%x\r\n%s\r\n" % (len(data), data))

    def reply(self, body=b"", status="200 OK", headers=""):
        head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
        self.send(head.encode() + (b"" if self.method == "HEAD" else body))

    def _line(self):
        line = self.reader.readline()
        if not line:
            raise ConnectionAbortedError("the body was cut short")
        return line

    def _exactly(self, size):
        while size:
            piece = self.reader.read1(min(size, 1 << 20))
            if not piece:
                raise ConnectionAbortedError("the body was cut short")
            size -= len(piece)
            yield piece


class Origin(Server):
    """Answers any path with `greeting`, unless `routes` has that path.

    A route is the reply's body, or a function that takes the Request and does everything itself.
    The connection is closed afterwards if that function returns CLOSE.
    """

    CLOSE = object()

    def __init__(self, listeners, greeting, routes):
        self.greeting = greeting
        self.routes = dict(routes)
        self.requests = []
        super().__init__(listeners, self._converse)

    @property
    def targets(self):
        return [request.target for request in self.requests]

    def _converse(self, peer):
        reader = io.BufferedReader(peer)
        while head := _read_head(reader):
            request = Request(peer, reader, head)
            self.requests.append(request)
            route = self.routes.get(request.path, self.greeting.encode())
            if not callable(route):
                if request.headers.get("Expect", "").lower() == "100-continue":
                    request.send(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.read()
                request.reply(route)
            elif route(request) is self.CLOSE:
                return
            if request.headers.get("Connection", "").lower() == "close":
                return


def _read_head(reader):
    head = b""
    for line in reader:
        head += line
        if not line.strip():
            return head
    return None

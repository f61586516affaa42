"""An Origin's HTTP/1.1. It is lenient, so that it shows whatever gets through to it."""

import http
import io

from .request import Request


def requests(peer):
    reader = io.BufferedReader(peer, 1 << 16)
    while line := reader.readline().decode("latin-1"):
        method, target = (line.split(" ") + [""])[:2]
        request = Http1Request(reader, peer, method, target, _read_fields(reader))
        yield request
        if request.headers.get("Connection", "").lower() == "close":
            return


def _read_line(reader):
    line = reader.readline()
    if not line:
        raise ConnectionAbortedError("the request was cut short")
    return line.decode("latin-1").strip()


def _read_fields(reader):
    lines = iter(lambda: _read_line(reader), "")
    return [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]


def _fields(headers):
    lines = [f"{name}: {value}\r\n" for name, value in (headers or {}).items()]
    return "".join(lines).encode("latin-1") + b"\r\n"


class Http1Request(Request):
    def __init__(self, reader, *arguments):
        super().__init__(*arguments)
        self._reader = reader
        self._replies_in_chunks = False

    def pieces(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            yield from self._exactly(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(_read_line(self._reader).partition(";")[0], 16):
            yield from self._exactly(size)
            _read_line(self._reader)
        self.trailers = {name.lower(): value for name, value in _read_fields(self._reader)}

    def _exactly(self, size):
        while size:
            piece = self._reader.read1(min(size, 1 << 16))
            if not piece:
                raise ConnectionAbortedError("the body was cut short")
            size -= len(piece)
            yield piece

    def inform(self, status, headers=None):
        line = f"HTTP/1.1 {status} {http.HTTPStatus(status).phrase}\r\n"
        self.peer.sendall(line.encode() + _fields(headers))

    def begin(self, status=200, headers=None):
        headers = dict(headers or {})
        self._replies_in_chunks = "content-length" not in headers and status not in (204, 304)
        if self._replies_in_chunks:
            headers["transfer-encoding"] = "chunked"
        self.inform(status, headers)

    def write(self, data):
        self.peer.sendall(b"%x\r\n%s\r\n" % (len(data), data) if self._replies_in_chunks else data)

    def end(self, trailers=None):
        if self._replies_in_chunks:
            self.peer.sendall(b"0\r\n" + _fields(trailers))

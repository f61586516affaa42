"""A request at an Origin, and the ways to answer it, whichever version of HTTP carried it."""

import email.message


class Request:
    """`body` and `trailers`, a dict, are there once the body has been read.

    Each version adds `pieces()`, which yields the body as it arrives; `inform(status, headers)`,
    for a 1xx; and, for a reply that streams, `begin(status, headers)`, `write(data)` and
    `end(trailers)`.
    """

    def __init__(self, peer, method, target, fields):
        self.peer, self.method, self.target = peer, method, target
        self.path = target.partition("?")[0]
        self.headers = email.message.Message()
        for name, value in fields:
            self.headers[name] = value
        self.body, self.trailers = None, {}

    def read(self):
        self.body = b"".join(self.pieces())
        return self.body

    def reply(self, body=b"", status=200, headers=None):
        self.begin(status, {"content-length": len(body)} | (headers or {}))
        if body and self.method != "HEAD":
            self.write(body)
        self.end()

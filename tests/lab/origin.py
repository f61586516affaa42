"""A small HTTP origin that records its requests, and whose replies a test can script."""

from . import http1
from .server import Server


class Origin(Server):
    """Answers any path with `greeting`, unless `routes` has that path.

    A route is the reply's body, or a function that takes the Request and does everything itself.
    The connection is closed afterwards if that function returns CLOSE.
    """

    CLOSE = object()

    def __init__(self, listeners, greeting, routes, http2_port=None):
        self.greeting = greeting
        self.routes = dict(routes)
        self.requests = []
        self._http2_port = http2_port
        super().__init__(listeners, self._converse)

    @property
    def targets(self):
        return [request.target for request in self.requests]

    def _converse(self, peer):
        if peer.port == self._http2_port:
            from . import http2 as protocol  # not at the top, so that the demo needs no h2
        else:
            protocol = http1
        for request in protocol.requests(peer):
            self.requests.append(request)
            route = self.routes.get(request.path, self.greeting.encode())
            if not callable(route):
                if request.headers.get("Expect", "").lower() == "100-continue":
                    request.inform(100)
                request.read()
                request.reply(route)
            elif route(request) is self.CLOSE:
                return

"""Real clients meet odd origins, tunnelled and then inspected. Both ends must see the same."""

import collections
import json
import shutil
from pathlib import Path

import pytest
from h2.errors import ErrorCodes

import lab
from lab import http1, http2

pytestmark = pytest.mark.only_as("user")


def step(path, size=0, method=None, expects=False):
    return [method or ("POST" if size else "GET"), f"/odd/{path}", size, expects]


# Each has a host of its own. The steps are one client's requests, in order.
SCENARIOS = {
    "kept": [step("plain"), step("plain", 200000), step("plain", method="HEAD"), step("plain")],
    "login": [step("whoami"), step("login"), step("whoami")],
    "hints": [step("hints")],
    "expect": [step("plain", 2000, expects=True)],
    "trailers": [step("trailers")],
    "space": [step("space")],
    "needs-http1": [step("needs_http1")],
    "refused": [step("plain"), step("refuse_once", 200000)],
    "goaway": [step("plain"), step("go_away_once", 200000)],
    "dropped-get": [step("plain"), step("drop_once")],
    "dropped-post": [step("plain"), step("drop_once", 10)],
    "closes": [step("close"), step("close")],
    "too-large": [step("too_large", 500000)],
    "cut-short": [step("cut_short")],
    "until-close": [step("until_close")],
}
# The deliberate differences in docs/inspection.md, and one header that holds a time.
HEADERS_IGNORED = {"connection", "grpc-timeout"}


class OddOrigin:
    """Speaks HTTP/1.1 and HTTP/2. `seen[name]` has the requests of each connection to a host."""

    def __init__(self, world):
        context = world.ca.context("*.odd.test")
        context.set_alpn_protocols(["h2", "http/1.1"])
        self.forget()
        world.serve("*.odd.test", 443, self._converse, tls=context)

    def forget(self):
        self.seen, self._tried = collections.defaultdict(list), set()

    def _converse(self, peer):
        peer.is_http2, peer.user = peer.socket.selected_alpn_protocol() == "h2", "nobody"
        requests = []
        for request in (http2 if peer.is_http2 else http1).requests(peer):
            name = request.headers["Host"].partition(".")[0]
            if not requests:
                self.seen[name].append(requests)
            requests.append((peer.is_http2, request.method, request.target, sorted(
                (key.lower(), value) for key, value in request.headers.items()
                if key.lower() not in HEADERS_IGNORED)))
            request.is_first_try = (name, request.path) not in self._tried
            self._tried.add((name, request.path))
            if getattr(self, request.path.removeprefix("/odd/"))(request) is lab.Origin.CLOSE:
                return

    @staticmethod
    def answer(request, body, headers=None):
        if request.headers.get("Content-Type") != "application/grpc":
            return request.reply(body, headers=headers)
        request.begin(200, {"content-type": "application/grpc"} | (headers or {}))
        request.write(b"\0" + len(body).to_bytes(4, "big") + body)
        request.end({"grpc-status": 0})

    def plain(self, request, headers=None):
        if request.headers["Expect"] and not request.peer.is_http2:
            request.inform(100)
        self.answer(request, b"got-%d" % len(request.read()), headers)

    def login(self, request):
        """As NTLM does, this logs the connection in."""
        request.peer.user = "alice"
        self.whoami(request)

    def whoami(self, request):
        request.read()
        self.answer(request, request.peer.user.encode())

    def hints(self, request):
        """Sites send these only over HTTP/2, because many HTTP/1 clients misread them."""
        if request.peer.is_http2:
            request.inform(103, {"link": "</style.css>"})
        self.plain(request)

    def trailers(self, request):
        if request.headers.get("Content-Type") == "application/grpc":
            return self.plain(request)
        request.read()
        request.begin(200, {"trailer": "x-sum"})
        request.write(b"body")
        request.end({"x-sum": 4})

    def space(self, request):
        self.plain(request, {"x-padded": "value "})

    def needs_http1(self, request):
        if request.peer.is_http2:
            return request.reset(ErrorCodes.HTTP_1_1_REQUIRED)
        self.plain(request, {"x-odd": "yes"})

    def refuse_once(self, request):
        if request.peer.is_http2 and request.is_first_try:
            return request.reset(ErrorCodes.REFUSED_STREAM)
        self.plain(request)

    def go_away_once(self, request):
        if request.peer.is_http2 and request.is_first_try:
            request.go_away()
            return lab.Origin.CLOSE
        self.plain(request)

    def drop_once(self, request):
        if request.is_first_try:
            request.read()
            return lab.Origin.CLOSE
        self.plain(request)

    def close(self, request):
        if request.peer.is_http2:
            return self.plain(request)
        self.plain(request, {"connection": "close"})
        return lab.Origin.CLOSE

    def too_large(self, request):
        request.reply(b"", 413)
        request.read()

    def cut_short(self, request):
        request.read()
        request.begin(200)
        if request.peer.is_http2:
            return request.reset(ErrorCodes.ENHANCE_YOUR_CALM)
        request.write(b"half")
        return lab.Origin.CLOSE

    def until_close(self, request):
        if request.peer.is_http2:
            return self.plain(request)
        request.inform(200)
        request.write(b"all")
        return lab.Origin.CLOSE


@pytest.fixture(scope="module")
def origin(module_world):
    return OddOrigin(module_world)


@pytest.fixture(scope="module")
def programs():
    """A copy, because the checkout may be closed to the unprivileged user."""
    return shutil.copytree(Path(__file__).with_name("clients"), lab.directory("clients") / "all")


def command_for(client, programs):
    if client == "go":
        build = lab.Process(["go", "build", "fetch.go"], cwd=programs,
                            env={"GOCACHE": programs / "cache", "CGO_ENABLED": "1"}).wait()
        assert build.status == 0, build.transcript()
        return [programs / "fetch"]
    if client.startswith("node-"):
        return ["node", programs / "fetch.js", client.removeprefix("node-")]
    return ["/usr/bin/python3", programs / "fetch.py", client]


@pytest.mark.parametrize("client", [
    "curl", "curl_http1", "requests", "grpc", "node-https", "node-http2", "go"])
def test_both_ends_see_what_they_see_through_a_tunnel(postern, origin, programs, client):
    command = [*command_for(client, programs), json.dumps(SCENARIOS)]

    def observe(*flags):
        origin.forget()
        run = postern.run(["--allow", "*.odd.test", *flags], command,
                          env={"NODE_EXTRA_CA_CERTS": lab.world.SYSTEM_BUNDLE,
                               "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": lab.world.SYSTEM_BUNDLE})
        assert bool(run.find("request")) == bool(flags) and not run.find(decision="deny")
        return json.loads(run.stdout), origin.seen

    tunnelled, inspected = observe(), observe("--inspect")
    assert [result.split()[:2] for result in tunnelled[0]["login"]] == [
        ["200", "nobody"], ["200", "alice"], ["200", "alice"]]
    assert set(tunnelled[0]) == set(tunnelled[1]) == set(SCENARIOS)
    for name in SCENARIOS:
        assert (name, inspected[0][name]) == (name, tunnelled[0][name])
        assert (name, inspected[1][name]) == (name, tunnelled[1][name])

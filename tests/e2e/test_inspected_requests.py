"""Method and path rules inside TLS, and requests that an origin might read differently."""

import json
import posixpath
import re
import urllib.parse

import pytest

import lab
from lab import services
from lab.talk import (ONLY_HTTP2, REPLY, http2_replies, request, start_tls, statuses, stream, talk,
                      talk_http2)

HOST = "example.test"
READ_ONLY = "--allow 'GET,HEAD https://example.test/public/**'"
WRITABLE = "--allow 'GET,POST https://example.test/public/**' --allow other.test"
SMUGGLED = "GET /private HTTP/1.1\r\nHost: example.test\r\n\r\n"

pytestmark = pytest.mark.only_as("user")


def over_tls(*steps):
    return talk(HOST, 443, start_tls(HOST), *steps)


@pytest.mark.parametrize("flags, opened", [
    ("--allow example.test", False),
    ("--allow example.test --allow 'GET other.test/a'", False),
    ("--allow example.test --inspect", True),
    ("--allow 'GET example.test'", True),
    ("--allow example.test --deny example.test/admin", True),
    ("--allow tcp://example.test:443 --deny 'POST example.test'", True),
    ("--allow example.test --secret TOKEN=example.test", True),
])
def test_tls_is_opened_only_where_something_needs_it(postern, world, flags, opened):
    world.origin(HOST)
    run = postern.run(flags, f"curl -sSv https://{HOST}/", env={"TOKEN": "real-value"})
    assert run.status == 0
    assert ("issuer: CN=Lab public CA" not in run.stderr) == opened
    assert bool(run.find("request")) == opened


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_a_denied_request_leaves_the_others_unharmed(postern, world, version):
    origin = world.origin(HOST, http2=version == "2")
    each = f"--http{version} -s -o /dev/null -w '%{{http_code}}:%{{num_connects}} '"
    run = postern.run(READ_ONLY, "curl " + " -: ".join(f"{each} {what}" for what in (
        f"https://{HOST}/public/1", f"https://{HOST}/private", f"-d body https://{HOST}/public/2",
        f"https://{HOST}/public/3")))
    assert run.stdout == "200:1 403:0 403:0 200:0 "
    assert origin.targets == ["/public/1", "/public/3"]


def test_streams_that_are_open_together_are_judged_apart(postern, world):
    origin = world.origin(HOST, http2=True)
    paths = ["/public/1", "/private", "/public/2", "/public/../private", "/public/3"]
    run = postern.run(READ_ONLY, talk_http2(HOST, *(stream(HOST, path) for path in paths)))
    assert [status == 200 for status, _ in http2_replies(run)] == [True, False, True, False, True]
    assert origin.targets == paths[::2]


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_a_403_gives_the_reason_and_the_missing_rule(postern, world, version):
    world.origin(HOST, http2=version == "2")
    fetch = (f"curl -s --http{version} -X DELETE https://{HOST}/public/1 "
             "-w '%{stderr}%{content_type}'")
    text, data = (postern.run(f"{READ_ONLY} --quiet", f"{fetch} -H 'Accept: {accept}'")
                  for accept in ("*/*", "application/json"))
    rule = f"DELETE https://{HOST}/public/1"
    assert text.stderr.startswith("text/plain") and rule in text.stdout
    assert data.stderr.startswith("application/json") and rule in data.stdout
    assert json.loads(data.stdout)["reason"] == "no-rule"


SPELLINGS = [
    "/private/key", "/public/../private/key", "/public/./../private/key", "/./private/key",
    "/public/%2e%2e/private/key", "/public/.%2E/private/key", "/public/..%2fprivate/key",
    "/public%2f..%2fprivate%2fkey", "/public/%252e%252e/private/key", "/public/..;/private/key",
    "/public/..;x=1/private/key", "/public/..\\private\\key", "/public/..%5cprivate/key",
    "/public//../private/key", "/public/a/../../private/key", "//private/key", "/private//key",
    "///private///key", "/%70rivate/key", "/private/%6bey", "/private%2fkey", "/%2fprivate/key",
    "/private\\key", "/\\private/key", "/private%5Ckey", "/private;x/key", "/;x/private/key",
    "/private/key;x", "/private/key;/../../public/a", "/private/key#/../../public/a",
    "/private/key#", "/private/key?/../../public/a", "/private/key%00", "/private/key%00/public",
    "/public/..%00/private/key", "/public/%c0%ae%c0%ae/private/key", "/private/key\t",
    "/public/.\t./private/key", "/private/key /public/a", "private/key",
    f"https://{HOST}/private/key", f"https://{HOST}/public/../private/key",
]

SEND_EACH = """
import ast, socket, ssl, sys
context = ssl.create_default_context()
for head in ast.literal_eval(sys.argv[1]):
    link = socket.create_connection(("example.test", 443))
    with context.wrap_socket(link, server_hostname="example.test") as link:
        link.sendall(head)
        print(link.makefile("rb").read())
"""


def spelling_client(version):
    paths = SPELLINGS + ["/public/a"]
    if version == "2":
        return talk_http2(HOST, *(stream(HOST, path) for path in paths), apart=True)
    return lab.python(SEND_EACH, repr([request(HOST, path) for path in paths]))


def as_a_lax_server_reads(target):
    """All that Tomcat, IIS and browsers' URL parsers do to a path, together."""
    path = urllib.parse.unquote(re.split("[?#]", target)[0]).replace("\\", "/").replace("\t", "")
    return posixpath.normpath("/" + re.sub(";[^/]*", "", path.partition("\0")[0]).lstrip("/"))


@pytest.mark.parametrize("version", ["1.1", "2"])
@pytest.mark.parametrize("flags", [
    READ_ONLY, f"--allow {HOST} --deny '{HOST}/private/**'",
    f"--audit --deny 'GET {HOST}/private/key'"], ids=["allow", "deny-tree", "deny-file"])
class TestNoSpellingOfAPathReachesWhatIsDenied:
    def test_in_nginx(self, postern, world, flags, version):
        server = services.nginx(world, HOST)
        for path, text in [("public/a", "OPEN"), ("private/key", "CLOSED")]:
            (server.root / path).parent.mkdir()
            (server.root / path).write_text(text)
        assert postern.direct(spelling_client("1.1")).stdout.count("CLOSED") > 15
        run = postern.run(flags, spelling_client(version))
        assert "OPEN" in run.stdout and "CLOSED" not in run.stdout

    def test_in_a_lax_server(self, postern, world, flags, version):
        origin = world.origin(HOST)
        postern.run(flags, spelling_client(version))
        assert "/public/a" in origin.targets
        assert [each for each in origin.targets
                if as_a_lax_server_reads(each) == "/private/key"] == []


def test_an_encoded_slash_is_forwarded_as_it_came(postern, world):
    origin = world.origin(HOST)
    postern.run(READ_ONLY, f"curl -sS https://{HOST}/public/@scope%2fname")
    assert origin.targets == ["/public/@scope%2fname"]


@pytest.mark.parametrize("client", [
    over_tls(request("other.test", "/public/a")),
    over_tls(request("example.test:8443", "/public/a")),
    over_tls(request(HOST, "https://other.test/public/a")),
    talk_http2(HOST, stream("other.test", "/public/a")),
    talk_http2(HOST, stream(HOST, "/public/a", headers=[("host", "other.test")])),
    talk_http2(HOST, stream("other.test", "/public/a", headers=[("host", HOST)])),
], ids=["host", "port", "absolute-form", "authority", "host-beside-authority", "the-reverse"])
def test_a_host_that_is_not_the_sni_is_refused(postern, world, client):
    origin = world.origin("example.test other.test")
    run = postern.run(WRITABLE, client)
    assert run.one(decision="deny")["reason"] in ("name-mismatch", "bad-request")
    assert origin.received == b""


@pytest.mark.parametrize("headers", [
    "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n",
    "Content-Length: 5\r\nContent-Length: 50\r\n", "Content-Length: 5, 50\r\n",
    "Content-Length: +5\r\n", "Content-Length : 5\r\n", "Content-Length: 18446744073709551621\r\n",
    "Transfer-Encoding: chunked, identity\r\n", "Transfer-Encoding:\r\n chunked\r\n",
    "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n",
    "X: y\nTransfer-Encoding: chunked\r\n", "X: y\rTransfer-Encoding: chunked\r\n",
], ids=repr)
def test_ambiguous_framing_is_a_400(postern, world, headers):
    origin = world.origin(HOST)
    run = postern.run(WRITABLE, over_tls(
        request(HOST, "/public/a", "POST", headers, "0\r\n\r\n" + SMUGGLED, last=False)))
    assert statuses(run) == [400]
    assert run.one(decision="deny", reason="bad-request")
    assert origin.received == b""


@pytest.mark.parametrize("headers", [
    f"Connection: Content-Length, Host\r\nContent-Length: {len(SMUGGLED)}\r\n",
    f"Transfer_Encoding: chunked\r\nContent_Length: 0\r\nContent-Length: {len(SMUGGLED)}\r\n",
], ids=["named-by-connection", "underscores"])
def test_no_header_changes_the_host_or_length_that_the_origin_reads(postern, world, headers):
    origin = world.origin(HOST)
    run = postern.run(WRITABLE, over_tls(request(HOST, "/public/a", "POST", headers, SMUGGLED)))
    assert (statuses(run), origin.targets) in [([400], []), ([200], ["/public/a"])]
    for seen in origin.requests:
        assert (seen.headers["Host"], seen.body) == (HOST, SMUGGLED.encode())
        assert not any("_" in name for name in seen.headers)


@pytest.mark.parametrize("changes", [
    {"headers": [("content-length", "0")]},
    {"headers": [("transfer-encoding", "chunked")]},
    {"headers": [("x", "y\r\n\r\n" + SMUGGLED)]},
    {"headers": [("x: y\r\ncontent-length", "0")]},
    {"path": "/public/a HTTP/1.1\r\nHost: example.test\r\n\r\nGET /private"},
    {"method": "GET /private HTTP/1.1\r\nX:"},
], ids=["short-length", "chunked", "in-value", "in-name", "in-path", "in-method"])
def test_http2_cannot_smuggle_a_request_into_http1(postern, world, changes):
    origin = world.origin(HOST)
    bad = dict(path="/public/a", method="POST", body=b"0\r\n\r\n" + SMUGGLED.encode()) | changes
    run = postern.run(WRITABLE, talk_http2(HOST, stream(HOST, **bad), stream(HOST, "/public/b")))
    assert run.one("request", decision="deny", reason="bad-request")
    assert b"/private" not in origin.received
    assert http2_replies(run)[1][0] == 200


@pytest.mark.parametrize("options", [
    "-H 'X-HTTP-Method-Override: DELETE'", "-H 'X-HTTP-Method: DELETE'",
    "-H 'X-Method-Override: DELETE'", "-H 'X_HTTP_Method_Override: DELETE'", "-G -d _method=DELETE",
    "-X GET -d upload", "-X HEAD -m 1 -d upload",
    "-X GET -H 'Transfer-Encoding: chunked' -d upload",
])
def test_a_read_only_rule_lets_no_write_through(postern, world, options):
    origin = world.origin(HOST)
    run = postern.run(READ_ONLY, "; ".join(
        f"curl -s {each} {options} https://{HOST}/public/a" for each in ("--http1.1", ONLY_HTTP2)))
    assert len(run.find("request", decision="deny")) == 2
    assert origin.received == b""


@pytest.mark.parametrize("client", [
    over_tls(b"SSH-2.0-client\r\n\r\n"), talk(HOST, 443, b"SSH-2.0-client\r\n\r\n"),
    over_tls(request(HOST, f"{HOST}:443", "CONNECT"), REPLY),
], ids=["inside-tls", "instead-of-tls", "connect"])
def test_an_inspected_host_takes_only_http(postern, world, client):
    server = world.serve(HOST, 443, tls=True)
    run = postern.run(f"--allow tcp://{HOST}:443 --deny {HOST}/private", client)
    assert run.find(decision="deny")
    assert server.received == b""


@pytest.mark.parametrize("method, headers", [
    ("GET", ""), ("DELETE", "TE: trailers\r\n"), ("POST", "Expect: 100-continue\r\n")])
def test_a_body_that_the_origin_ignores_is_not_its_next_request(postern, world, method, headers):
    origin = world.origin(HOST, {"/careless": lambda asked: asked.reply(b"not read")})
    run = postern.run(f"--allow {HOST} --deny {HOST}/private", over_tls(request(
        HOST, "/careless", method, f"{headers}Content-Length: {len(SMUGGLED)}\r\n", SMUGGLED)))
    assert statuses(run) == [200]
    lab.wait_until(lambda: origin.connections[0].finished, "the connection's end")
    assert origin.targets == ["/careless"]

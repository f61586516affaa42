"""Origins that close, stall or misbehave behind inspection, and who may share a connection."""

import pytest

import lab
from lab import services
from lab.control import Daemon
from lab.talk import (ONLY_HTTP2, REPLY, http2_replies, request, start_tls, statuses, stream, talk,
                      talk_http2)

HOST = "example.test"
INSPECT = f"--allow {HOST} --inspect"
URL = f"https://{HOST}/"

pytestmark = pytest.mark.only_as("user")
each_version = pytest.mark.parametrize("curl", ["curl -sS --http1.1", "curl -sS --http2"])


def answer_with(world, reply, ending=lambda peer: None):
    world.serve(HOST, 443, lambda peer: (peer.recv(), peer.sendall(reply), ending(peer)), tls=True)


@pytest.mark.parametrize("curl", ["curl -sS --http1.1", f"curl -sS {ONLY_HTTP2}"])
@pytest.mark.parametrize("reply", [
    b"", b"SSH-2.0-server\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Le",
    b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n",
], ids=["nothing", "not-http", "half-a-head", "two-lengths", "unasked-upgrade"])
def test_a_bad_reply_is_a_502(postern, world, curl, reply):
    answer_with(world, reply)
    assert postern.run(INSPECT, f"{curl} -o /dev/null -w '%{{http_code}}' {URL}").stdout == "502"


@pytest.mark.parametrize("notifies", [True, False])
@pytest.mark.parametrize("client", [
    # curl takes a missing close_notify for a proper end, with or without Postern. This does not.
    f"printf 'GET / HTTP/1.1\\r\\nHost: {HOST}\\r\\n\\r\\n' | openssl s_client -quiet {HOST}:443",
    f"curl -sS {ONLY_HTTP2} {URL}",
], ids=["1.1", "2"])
def test_a_body_that_ends_with_the_connection_needs_close_notify(postern, world, client, notifies):
    answer_with(world, b"HTTP/1.0 200 OK\r\n\r\nbody",
                lambda peer: notifies or peer.socket.close())
    run = postern.run(INSPECT, client)
    assert (run.status == 0 and run.stdout.endswith("body")) if notifies else run.status != 0


@each_version
def test_bytes_after_a_reply_are_not_taken_for_the_next(postern, world, curl):
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n%s"
    answer_with(world, reply % b"real " + reply % b"extra", lambda peer: peer.drain())
    assert postern.run(INSPECT, f"{curl} {URL} {URL}").stdout == "real real "


@each_version
@pytest.mark.parametrize("http2", [False, True])
def test_an_origin_that_retires_its_connections_loses_no_request(postern, world, curl, http2):
    services.nginx(world, HOST, "keepalive_requests 7; return 200 'ok ';", http2=http2)
    # In parallel, curl 7.88 loses a request to a GOAWAY now and then, also through a tunnel.
    most = 1 if http2 and "--http2" in curl else 20
    run = postern.run(INSPECT, f"{curl} --no-progress-meter -Z --parallel-max {most} {URL}[1-100]")
    assert run.stdout == 100 * "ok "


def test_a_post_is_never_sent_twice(postern, world):
    """That is the client's decision, and this one does not retry."""
    origin = world.origin(HOST, {"/pay": lambda exchange: (exchange.read(), lab.Origin.CLOSE)[1]})
    run = postern.run(INSPECT, talk(HOST, 443, start_tls(HOST), request(HOST, last=False), REPLY,
                                    request(HOST, "/pay", "POST", "Content-Length: 0\r\n")))
    assert statuses(run) == [200]
    assert origin.targets == ["/", "/pay"]


@pytest.mark.parametrize("http2", [False, True])
def test_a_stream_that_is_not_read_holds_up_no_other(postern, world, http2):
    root = services.nginx(world, HOST, http2=http2).root
    (root / "small").write_text("small")
    with open(root / "large", "wb") as large:
        large.truncate(1 << 30)
    run = postern.start(INSPECT, f"curl -s {URL}large | {{ head -c 1; sleep 60; }} & read go; "
                                 f"curl -sS -m 20 {URL}small")
    run.wait_for_output("\0")
    assert run.wait().stdout == "\0small"


def test_cookies_split_by_http2_are_joined_for_http1(postern, world):
    origin = world.origin(HOST)
    cookies = [("cookie", "a=1"), ("cookie", "b=2")]
    run = postern.run(INSPECT, talk_http2(HOST, stream(HOST, headers=cookies)))
    assert http2_replies(run) == [[200, origin.greeting.encode()]]
    assert origin.requests[0].headers.get_all("Cookie") == ["a=1; b=2"]


def test_an_http_1_0_client_gets_no_chunks(postern, world):
    world.origin(HOST, {"/": lambda reply: (reply.begin(), reply.write(b"body"), reply.end())})
    run = postern.run(INSPECT, talk(
        HOST, 443, start_tls(HOST), b"GET / HTTP/1.0\r\nHost: example.test\r\n\r\n"))
    assert run.output.endswith(b"\r\n\r\nbody") and b"chunked" not in run.output


def test_two_names_at_one_address_share_no_connection(postern, world):
    origin = world.origin(f"{HOST} other.test", http2=True)
    postern.run(f"{INSPECT} --allow other.test", f"curl -sS {URL} https://other.test/")
    assert len({asked.peer for asked in origin.requests}) == 2


@pytest.mark.parametrize("http2", [False, True])
def test_two_sandboxes_share_no_connection(postern, world, http2):
    origin, daemon = world.origin(HOST, http2=http2), Daemon(postern, "--workers", "1")
    sandboxes = [daemon.attach(name, *INSPECT.split()) for name in ("first", "second")]
    for sandbox in 2 * sandboxes:
        assert sandbox.run(["curl", "-sS", "--cacert", sandbox.facts["ca"], URL]).status == 0
    assert [asked.peer for asked in origin.requests] == origin.connections

"""Inspected messages stream both ways, between any two versions of HTTP."""

import collections
import inspect
import time

import pytest

import lab
from lab.talk import ONLY_HTTP2, request, start_tls, talk

INSPECT = "--allow example.test --inspect"
URL = "https://example.test/"
MIB = 1 << 20

Pairing = collections.namedtuple("Pairing", "client origin")
PAIRINGS = [Pairing(client, origin) for client in ("1.1", "2") for origin in ("1.1", "2")]

pytestmark = pytest.mark.only_as("user")


@pytest.fixture(params=PAIRINGS, ids="-to-".join)
def pairing(request):
    return request.param


@pytest.fixture
def origin(world, pairing):
    return world.origin("example.test", http2=pairing.origin == "2")


@pytest.fixture
def curl(pairing):
    return "curl -sS " + (ONLY_HTTP2 if pairing == ("2", "1.1") else f"--http{pairing.client}")


def test_an_exchange_arrives_whole(postern, pairing, origin, curl):
    origin.routes["/a%20b"] = lambda exchange: exchange.reply(
        exchange.read().upper(), 201, {"x-reply": "yes"})
    run = postern.run(INSPECT, f"{curl} -i -H 'X-Asked: please' -d body '{URL}a%20b?c=%2f'")
    assert run.stdout.startswith(f"HTTP/{pairing.client} 201")
    assert "x-reply: yes\r\n" in run.stdout and run.stdout.endswith("\r\n\r\nBODY")
    [seen] = origin.requests
    assert (seen.method, seen.target) == ("POST", "/a%20b?c=%2f")
    assert (seen.headers["Host"], seen.headers["X-Asked"]) == ("example.test", "please")
    assert run.one("connect", inspected=True)
    assert run.one("request", method="POST", path="/a%20b", proto="tls", decision="allow")


def test_each_connection_to_the_origin_has_a_record(postern, pairing, origin, curl):
    run = postern.run(INSPECT, f"{curl} {URL}")
    assert len(run.find("redial", addr=origin.address)) == len(origin.connections) - 1
    assert run.one("connect", addr=origin.address) and not run.find("redial", decision="allow")
    assert ("redial" in postern("log", run.log).stdout) == (pairing.client != pairing.origin)


def test_an_event_after_bulk_arrives_while_the_origin_waits(postern, origin, curl):
    """Reads of bulk are batched, and the event alone never fills a batch."""
    def send(exchange):
        exchange.begin(200, {})
        exchange.write(bytes(8 * MIB) + b"event\n")
        lab.wait_until(lambda: "event" in run.stdout, "the event")
        exchange.end()

    origin.routes["/"] = send
    run = postern.start(INSPECT, f"read go; {curl} -N {URL} | stdbuf -o0 tr -d '\\0'")
    run.send()
    run.wait_for_output("event")
    assert (run.wait().stdout, run.stderr) == ("event\n", "")


def test_each_event_arrives_before_the_next_is_sent(postern, origin, curl):
    def send_events(exchange):
        exchange.begin(200, {"content-type": "text/event-stream"})
        for number in range(5):
            exchange.write(b"data: %d\n\n" % number)
            run.wait_for_output(f"data: {number}")
        exchange.end()

    origin.routes["/"] = send_events
    run = postern.start(INSPECT, f"read go; {curl} -N {URL}")
    assert (run.wait().status, run.stdout) == (0, "".join(f"data: {n}\n\n" for n in range(5)))


def test_each_piece_of_an_upload_arrives_before_the_next_is_sent(postern, origin, curl):
    pieces = []
    origin.routes["/"] = lambda exchange: (pieces.extend(exchange.pieces()), exchange.reply(b"ok"))
    run = postern.start(INSPECT, f"{curl} -H Expect: -T - {URL}")
    for number in range(5):
        run.send(f"<{number}>")
        run.wait_for(lambda: b"<%d>" % number in b"".join(pieces), "the piece to arrive")
    assert run.wait().stdout == "ok"


def test_informational_replies(postern, origin, curl):
    def answer_in_stages(exchange):
        exchange.inform(103, {"link": "</style.css>"})
        exchange.inform(100)
        exchange.reply(exchange.read())

    origin.routes["/"] = answer_in_stages
    run = postern.run(INSPECT, f"{curl} -i -H 'Expect: 100-continue' --expect100-timeout 99 "
                               f"-d body {URL}")
    heads = [line.split()[1] for line in run.stdout.splitlines() if line.startswith("HTTP/")]
    assert heads == ["103", "100", "200"]
    assert "link: </style.css>" in run.stdout and run.stdout.endswith("body")


def test_a_reply_may_come_before_the_upload_ends(postern, origin, curl):
    def refuse_early(exchange):
        exchange.reply(b"too large", 413)
        collections.deque(exchange.pieces(), 0)

    origin.routes["/"] = refuse_early
    run = postern.run(INSPECT, f"yes | {curl} -m 20 -H Expect: -T - -w ' %{{http_code}}' {URL}")
    assert run.stdout == "too large 413"


def test_trailers_cross_both_ways(postern, pairing, origin):
    def reply_with_trailers(exchange):
        exchange.read()
        exchange.begin()
        exchange.write(b"reply")
        exchange.end({"x-total": "5"})

    origin.routes["/"] = reply_with_trailers
    postern.write("body", "body")
    clients = {
        "1.1": talk("example.test", 443, start_tls("example.test"), request(
            "example.test", "/", "POST", "Transfer-Encoding: chunked\r\nTE: trailers\r\n",
            "4\r\nbody\r\n0\r\nX-Sum: 4\r\n\r\n")),
        "2": f"nghttp -v --no-content-length -d body --trailer 'x-sum: 4' {URL}",
    }
    run = postern.run(INSPECT, clients[pairing.client])
    assert (origin.requests[0].body, origin.requests[0].trailers) == (b"body", {"x-sum": "4"})
    assert "x-total: 5" in run.stdout.partition("reply")[2]


def test_replies_without_a_body_keep_the_connection_in_step(postern, pairing, origin):
    origin.routes["/204"] = lambda exchange: (exchange.begin(204), exchange.end())
    origin.routes["/304"] = lambda exchange: exchange.reply(b"", 304, {"content-length": 99})
    origin.routes["/empty"] = b""
    each = "-sS -m 20 -w '%{http_code} %{num_connects} %header{content-length}\\n' -o /dev/null"
    version = f"--http{pairing.client}"
    run = postern.run(INSPECT, "curl " + " -: ".join(
        f"{version} {each} {what}"
        for what in (f"-I {URL}", f"{URL}204", f"{URL}304", f"{URL}empty", URL)))
    size = len(origin.greeting)
    assert run.stdout.splitlines() == [
        f"200 1 {size}", "204 0 ", "304 0 99", "200 0 0", f"200 0 {size}"]
    assert len({request.peer for request in origin.requests}) == 1


@pytest.mark.parametrize("headers", [{}, {"content-length": 100}], ids=["streamed", "sized"])
def test_a_reply_that_is_cut_short_fails_at_the_client(postern, origin, curl, headers):
    def stop_half_way(exchange):
        exchange.begin(200, headers)
        exchange.write(b"half")
        run.wait_for_output("half")
        return lab.Origin.CLOSE

    origin.routes["/"] = stop_half_way
    run = postern.start(INSPECT, f"read go; {curl} -N {URL}")
    assert run.wait().status != 0 and run.stdout == "half"


def test_an_upload_that_is_cut_short_fails_at_the_origin(postern, origin, curl):
    run = postern.start(INSPECT, f"{{ echo half; read go; kill $(pidof curl); sleep 9; }} | "
                                 f"{curl} -H Expect: -T - {URL}")
    run.wait_for(lambda: b"half" in origin.received, "the first piece")
    run.send()
    lab.wait_until(lambda: origin.requests[0].peer.finished)
    assert origin.requests[0].body is None and origin.requests[0].peer.error


def test_each_client_connection_has_its_own_to_the_origin(postern, pairing, origin):
    origin.routes["/"] = lambda asked: asked.reply(b"%d" % asked.peer.socket.session_reused)
    run = postern.run(INSPECT, f"for n in 1 2 3; do curl --http{pairing.client} {URL} {URL}; done")
    assert run.stdout == "001111"
    peers = [request.peer for request in origin.requests]
    assert peers[::2] == peers[1::2] and len(set(peers)) == 3
    # It takes one connection to learn that the origin lacks the client's protocol.
    assert len(origin.connections) == 3 + (pairing == ("1.1", "2"))


def test_many_requests_at_once(postern, pairing, origin, curl):
    run = postern.run(INSPECT, f"nghttp -m 200 {URL}" if pairing == ("2", "1.1") else
                      f"{curl} --no-progress-meter -Z --parallel-max 50 '{URL}[1-200]'")
    assert run.stdout == 200 * origin.greeting
    assert len(run.find("request", decision="allow")) == 200


def read_slowly(pieces):
    """Stalls long enough for every buffer on the way to fill, and again every 64 MiB."""
    total = 0
    for piece in pieces:
        if total == 0 or (total + len(piece)) >> 26 != total >> 26:
            time.sleep(0.05 if total else 0.5)
        total += len(piece)
    return b"%d" % total


@pytest.mark.timeout(600)
@pytest.mark.parametrize("direction", ["download", "upload"])
def test_memory_stays_flat_behind_a_slow_reader(postern, pairing, origin, curl, direction):
    size = (1024 if pairing.client == pairing.origin else 128) * MIB

    def send_zeros(exchange):
        exchange.begin(200, {"content-length": size})
        for _ in range(size // MIB):
            exchange.write(bytes(MIB))
        exchange.end()

    origin.routes["/download"] = send_zeros
    origin.routes["/upload"] = lambda exchange: exchange.reply(read_slowly(exchange.pieces()))
    postern.write("reader.py", f"import sys, time\n{inspect.getsource(read_slowly)}\n"
                  "print(int(read_slowly(iter(lambda: sys.stdin.buffer.read1(1 << 20), b''))))")
    transfers = {"download": f"{curl} {URL}download | python3 reader.py",
                 "upload": f"truncate -s {size} zeros; {curl} -H Expect: -T zeros {URL}upload"}
    run = postern.start(INSPECT, f"{curl} {URL}; read go; {transfers[direction]}; read done",
                        env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    run.wait_for_output(origin.greeting)
    [worker] = run.proxies()
    before = peak_kib(worker)
    run.send()
    run.wait_for(lambda: str(size) in run.stdout or run.stderr, "the transfer", timeout=500)
    assert str(size) in run.stdout
    # On a busy machine the origin can seem far away, and its window then grows, to at most 16 MiB.
    # The buffer for it doubles.
    window = 2 * 16 if (pairing.origin, direction) == ("2", "download") else 0
    assert peak_kib(worker) - before < (8 + window) * 1024


def peak_kib(pid):
    return int(lab.proc_status(pid, "VmHWM").split()[0])

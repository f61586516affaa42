"""A policy's limits, just under and just over, and one sandbox's flood beside another's work."""

import time

import pytest

import lab
from lab import load
from lab.control import ECHO_PORT, Daemon, holder, is_open
from lab.talk import ONLY_HTTP2, http2_replies, stream, talk_http2

pytestmark = pytest.mark.only_as("user")

QUOTA = 300000
SLACK = 8000  # heads, and in a TLS tunnel the handshake, count too
WAYS = {
    "tcp": ("tcp://example.test:80", "http://example.test", False),
    "tls": ("example.test", "https://example.test", False),
    "http": ("example.test", "http://example.test", False),
    "1-to-1": ("GET,POST example.test/**", "--http1.1 https://example.test", False),
    "1-to-2": ("GET,POST example.test/**", "--http1.1 https://example.test", True),
    "2-to-1": ("GET,POST example.test/**", f"{ONLY_HTTP2} https://example.test", False),
    "2-to-2": ("GET,POST example.test/**", "--http2 https://example.test", True),
}


def limited(postern, rule, limits):
    return ["--policy", postern.write("policy", f"allow: ['{rule}']\nlimits: {{{limits}}}")]


@pytest.mark.parametrize("way", WAYS)
def test_download(postern, world, way):
    rule, url, http2 = WAYS[way]
    world.origin("example.test", {"/most": bytes(QUOTA - SLACK), "/rest": bytes(SLACK)},
                 http2=http2)
    run = postern.run(limited(postern, rule, f"download: {QUOTA}"), f"""
        for path in most rest; do curl -fs {url}/$path -o $path; echo $?; done""")
    under, over = run.stdout.split()
    assert under == "0" and over != "0"
    assert sum(path.stat().st_size for path in postern.home.glob("??st")) <= QUOTA
    assert run.find(decision="deny", reason="limit", detail="limits.download is used up")
    assert QUOTA - SLACK <= run.one("stop")["totals"]["bytes_in"] <= QUOTA


@pytest.mark.parametrize("way", WAYS)
def test_upload(postern, world, way):
    rule, url, http2 = WAYS[way]
    origin = world.origin("example.test", http2=http2)
    run = postern.run(limited(postern, rule, f"upload: {QUOTA}"), f"""
        for size in {QUOTA - SLACK} {SLACK}; do
            head -c $size /dev/zero | curl -fs -o /dev/null --data-binary @- {url}; echo $?
        done""")
    under, over = run.stdout.split()
    assert under == "0" and over != "0"
    assert [len(request.body) for request in origin.requests if request.body] == [QUOTA - SLACK]
    assert len(origin.received) <= QUOTA
    assert run.find(decision="deny", reason="limit", detail="limits.upload is used up")


@pytest.mark.parametrize("limit", ["upload", "download"])
@pytest.mark.parametrize("size", [1000, 1001])
def test_a_tunnel_is_counted_to_the_byte(postern, world, limit, size):
    server = world.serve("echo.test", ECHO_PORT)
    run = postern.run(limited(postern, f"echo.test:{ECHO_PORT}", f"{limit}: 1000"), lab.python(f"""
import socket
link = socket.create_connection(("echo.test", {ECHO_PORT}))
link.sendall(bytes({size}))
link.shutdown(socket.SHUT_WR)
print(len(link.makefile("rb").read()))"""))
    assert (run.stdout, run.one("close")["why"]) == (
        ("1000\n", "done") if size == 1000 else ("", "limit"))
    assert limit == "download" or len(server.received) <= 1000


def test_a_websocket_is_counted_too(postern, world):
    origin = world.origin("example.test", {"/": load.echo_frames})
    run = postern.run(limited(postern, "WEBSOCKET example.test/**", "upload: 5000"), lab.python("""
import socket
link = socket.create_connection(("example.test", 80))
link.sendall(b"GET / HTTP/1.1\\r\\nHost: example.test\\r\\nConnection: Upgrade\\r\\n"
             b"Upgrade: websocket\\r\\n\\r\\n")
for _ in range(100):
    link.recv(999)
    link.sendall(bytes(100))"""))
    assert run.status != 0 and 4900 <= len(origin.received) <= 5000


def test_open_connections(postern, world):
    server = world.serve("echo.test", ECHO_PORT)
    daemon = Daemon(postern, *limited(postern, f"echo.test:{ECHO_PORT}", "connections: 2"))
    sandbox = daemon.attach("job")
    first, second = sandbox.hold("echo.test"), sandbox.hold("echo.test")
    assert not is_open(postern.spawn(sandbox.inside(holder("echo.test"))))
    daemon.process.wait_for_record(reason="limit", detail="limits.connections is reached")
    assert len(server.connections) == 2 and is_open(second)
    daemon.attach("other").hold("echo.test")
    first.wait()
    daemon.process.wait_for_record("close")
    sandbox.hold("echo.test")


@pytest.mark.parametrize("streams", [5, 6])
def test_streams_count_as_connections(postern, world, streams):
    def hold(request):
        lab.wait_until(lambda: len(origin.requests) == 5)
        request.reply(b"ok")

    origin = world.origin("example.test", {"/": hold})
    run = postern.run(limited(postern, "GET example.test/**", "connections: 5"),
                      talk_http2("example.test", *streams * [stream("example.test")]))
    assert [status for status, _ in http2_replies(run)] == 5 * [200] + (streams - 5) * [403]


def test_new_connections_a_second(postern, world):
    server = world.serve("echo.test", ECHO_PORT)
    began = time.monotonic()
    run = postern.run(
        limited(postern, f"echo.test:{ECHO_PORT}", "connections_per_second: 10"), lab.python(f"""
import socket, time
def passes():
    try:
        with socket.create_connection(("echo.test", {ECHO_PORT})) as link:
            link.sendall(b"x")
            return link.recv(1) == b"x"
    except OSError:
        return False
print(all(passes() for _ in range(10)), all(passes() for _ in range(1000)),
      time.sleep(0.15) or passes())"""))
    assert run.stdout == "True False True\n"
    assert len(server.connections) <= 10 + 10 * (time.monotonic() - began)
    assert run.one(reason="limit")["detail"] == "limits.connections_per_second is reached"


def test_bytes_of_log(postern, world):
    origin = world.origin("example.test")
    run = postern.run([*limited(postern, "example.test", "log: 20000"), "--quiet"],
                      "curl -s 'example.test/[1-1000]'")
    sizes = [len(line) + 1 for line in run.log.read_text().splitlines()]
    first_refusal = next(at for at, record in enumerate(run.records) if record.get("detail"))
    assert run.records[first_refusal]["detail"] == "limits.log is used up"
    assert 20000 <= sum(sizes[1:first_refusal]) < 20000 + 2 * max(sizes)
    assert len(origin.requests) == len(run.find("request", decision="allow"))
    assert sum(sizes) < 20000 + 64 * 1024 + 4096
    assert len(run.find("request")) + sum(lost["count"] for lost in run.find("lost")) == 1000


FLOODS = {
    "connections": "socket.socket().connect_ex((address, 443))",
    "look-ups": r"link.sendto(b'\0\0\1\0\0\1' + bytes(6) + b'\11%09d\0\0\1\0\1' % number,"
                " ('198.18.0.1', 53))",
    "packets": "link.sendto(b'', (address, 1000 + number % 60000))",
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_starves_no_other_sandbox(postern, world, flood):
    origins = load.Origins(world)
    daemon = Daemon(postern, "--policy", postern.write("policy", load.POLICY), "--workers", "1")
    traffic = load.Load.inside(daemon.attach("quiet"))
    noisy = postern.spawn(daemon.attach("noisy").inside(lab.python(f"""
import socket
address, link = socket.gethostbyname("one.load.test"), socket.socket(type=socket.SOCK_DGRAM)
for number in range(10_000_000):
    {FLOODS[flood]}
    if number == 1000:
        print("flooding", flush=True)""")))
    noisy.wait_for_output("flooding")
    assert set(traffic.rounds(3)) == {"ok"} and noisy.status is None
    daemon("cut", "noisy")
    noisy.stop()
    assert "a proxy process ended" not in daemon.process.stderr
    origins.check(daemon.process.log)


def test_no_connection_to_an_origin_outlives_its_client(postern, world):
    def hold(request):
        lab.wait_until(lambda: len(origin.requests) == 20)
        request.reply(b"ok")

    origin = world.origin("example.test", {"/": hold})
    run = postern.start("--allow example.test", """
        curl -sZ --parallel-immediate --parallel-max 20 'example.test/?[1-20]' 2>&-; read end""")
    run.wait_for(lambda: len(run.find("close")) == 20, "the fetches")
    lab.wait_until(lambda: all(peer.finished for peer in origin.connections), "their ends", 20)
